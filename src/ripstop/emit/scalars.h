// Scalar types, and the list of C's math functions.

namespace rs {
typedef signed char int8;
typedef unsigned char uint8;
typedef short int16;
typedef unsigned short uint16;
typedef int int32;
typedef unsigned int uint32;
typedef long long int64;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
}  // namespace rs

#define RS_EXACT_UNARY(X) X(sqrt) X(fabs) X(floor) X(ceil) X(trunc) X(rint)
#define RS_UNARY(X)                                                                        \
    X(round) X(cbrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sin) X(cos) \
    X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(erf) \
    X(erfc) X(tgamma) X(lgamma) X(nearbyint)
#define RS_BINARY(X) \
    X(pow) X(atan2) X(fmod) X(copysign) X(fmin) X(fmax) X(hypot) X(nextafter) X(remainder) X(fdim)
