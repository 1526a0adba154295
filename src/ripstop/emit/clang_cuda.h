// What NVRTC builds in and generated code uses, for a Clang that has no CUDA headers.

#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

// libdevice would choose an approximate square root, so exact functions use LLVM's own.
#define RS_BUILTIN_UNARY(name)                                                            \
    __device__ __forceinline__ float name##f(float x) { return __builtin_##name##f(x); }  \
    __device__ __forceinline__ double name(double x) { return __builtin_##name(x); }
#define RS_LIBDEVICE_UNARY(name)                                                      \
    extern "C" __device__ float __nv_##name##f(float);                                \
    extern "C" __device__ double __nv_##name(double);                                 \
    __device__ __forceinline__ float name##f(float x) { return __nv_##name##f(x); }   \
    __device__ __forceinline__ double name(double x) { return __nv_##name(x); }
#define RS_LIBDEVICE_BINARY(name)                                                                \
    extern "C" __device__ float __nv_##name##f(float, float);                                    \
    extern "C" __device__ double __nv_##name(double, double);                                    \
    __device__ __forceinline__ float name##f(float x, float y) { return __nv_##name##f(x, y); }  \
    __device__ __forceinline__ double name(double x, double y) { return __nv_##name(x, y); }
RS_EXACT_UNARY(RS_BUILTIN_UNARY)
RS_UNARY(RS_LIBDEVICE_UNARY)
RS_BINARY(RS_LIBDEVICE_BINARY)
__device__ __forceinline__ float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__device__ __forceinline__ double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

extern "C" __device__ int printf(const char*, ...);
__device__ __forceinline__ int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

struct uint3 { unsigned x, y, z; };
#define RS_SPECIAL_REGISTER(name) \
    (uint3{(unsigned)__nvvm_read_ptx_sreg_##name##_x(), (unsigned)__nvvm_read_ptx_sreg_##name##_y(), \
           (unsigned)__nvvm_read_ptx_sreg_##name##_z()})
#define threadIdx RS_SPECIAL_REGISTER(tid)
#define blockIdx RS_SPECIAL_REGISTER(ctaid)
#define blockDim RS_SPECIAL_REGISTER(ntid)
#define gridDim RS_SPECIAL_REGISTER(nctaid)
