// The CUDA back end of a build without nvcc.
#include "kernels/kernels.h"

backend *cuda_open(int device, precision arithmetic, kernel_choice kernels, bool *absent, failure *why) {
    (void)device;
    (void)arithmetic;
    (void)kernels;
    *absent = true;
    fail(why, "this glmvis was built without CUDA; install the CUDA Toolkit and run make again");
    return NULL;
}
