// The benchmark's kernels as a CUDA programmer would first write them: one thread for each index
// and no checks. Each takes its launch's `dim`, then the arguments of its namesake in kernels.py.
// Blocks have 256 threads along the last axis, and the grid's y and z are the earlier axes.

#define KERNEL extern "C" __global__ void
#define INDEX int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL saxpy(int n, float a, const float* x, float* y) {
    int i = INDEX;
    if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL stencil_2d(int rows, int n, const float* u, float* out) {
    int i = blockIdx.y, j = INDEX, at = i * n + j;
    if (i == 0 || j == 0 || i == rows - 1 || j >= n - 1) return;
    out[at] = 0.2f * (u[at] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
}

KERNEL stencil_3d(int, int, int inner, const float* u, float* out) {
    int n = inner + 2, at = ((blockIdx.z + 1) * n + blockIdx.y + 1) * n + INDEX + 1;
    if (INDEX >= inner) return;
    float across = u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n];
    out[at] = 0.4f * u[at] + 0.1f * (across + u[at - 1] + u[at + 1]);
}

KERNEL gather(int n, const float* table, const int* picks, float* out) {
    int i = INDEX;
    if (i >= n) return;
    float total = 0.0f;
    for (int k = 0; k < 8; ++k) total += table[picks[k * n + i]];
    out[i] = total;
}

KERNEL n_body(int count, const float3* position, int n, float3* force) {
    int i = INDEX;
    if (i >= count) return;
    float3 here = position[i], total = {0.0f, 0.0f, 0.0f};
    for (int j = 0; j < n; ++j) {
        float3 d = {position[j].x - here.x, position[j].y - here.y, position[j].z - here.z};
        float squared = d.x * d.x + d.y * d.y + d.z * d.z + 0.01f, cubed = squared * sqrtf(squared);
        total = {total.x + d.x / cubed, total.y + d.y / cubed, total.z + d.z / cubed};
    }
    force[i] = total;
}

KERNEL csr_product(int n, const int* rows, const int* columns, const float* values, const float* x,
                   float* y) {
    int i = INDEX;
    if (i >= n) return;
    float total = 0.0f;
    for (int k = rows[i]; k < rows[i + 1]; ++k) total += values[k] * x[columns[k]];
    y[i] = total;
}

KERNEL histogram(int n, const float* x, int* bins) {
    int i = INDEX;
    if (i < n) atomicAdd(&bins[int(x[i] * 256.0f)], 1);
}
