// Compiled against a torch's headers for its DWARF. torch.roots says what is taken from it.
// Not every release's headers compile in any order.
// clang-format off
#include <Python.h>

#include <pybind11/pybind11.h>

#include <memory>
#include <stdexcept>

// First, because it does not compile after the older BatchedTensorImpl.
#if __has_include(<ATen/functorch/BatchedTensorImpl.h>)
#include <ATen/functorch/BatchedTensorImpl.h>
#endif

#include <c10/core/TensorImpl.h>
#include <c10/core/UndefinedTensorImpl.h>
#include <ATen/OpaqueTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/NestedTensorImpl.h>
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/FunctionalStorageImpl.h>
#include <ATen/MapAllocator.h>
#include <ATen/quantized/QTensorImpl.h>
#include <ATen/quantized/Quantizer.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/cpp_hook.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/autograd/python_function.h>
#include <torch/csrc/autograd/python_cpp_function.h>
#include <torch/csrc/autograd/python_hook.h>
#include <torch/csrc/autograd/python_saved_variable_hooks.h>
#include <torch/csrc/autograd/python_anomaly_mode.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/functions/tensor.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/autograd/generated/Functions.h>

// Not in every release.
#if __has_include(<torch/csrc/autograd/generated/ViewFuncs.h>)
#include <torch/csrc/autograd/generated/ViewFuncs.h>
#endif
#if __has_include(<c10/core/RefcountedDeleter.h>)
#include <c10/core/RefcountedDeleter.h>
#endif
#if __has_include(<c10/core/SymbolicShapeMeta.h>)
#include <c10/core/SymbolicShapeMeta.h>
#endif
#if __has_include(<c10/core/SafePyObject.h>)
#include <c10/core/SafePyObject.h>
#endif
#if __has_include(<c10/core/impl/COWDeleter.h>)
#include <c10/core/impl/COWDeleter.h>
#endif
#if __has_include(<ATen/LegacyBatchedTensorImpl.h>)
#include <ATen/LegacyBatchedTensorImpl.h>
#endif
#if __has_include(<ATen/BatchedTensorImpl.h>)
#include <ATen/BatchedTensorImpl.h>
#endif
#if __has_include(<ATen/NamedTensor.h>)
#include <ATen/NamedTensor.h>
#endif
#if __has_include(<torch/csrc/Storage.h>)
#include <torch/csrc/Storage.h>
#endif
#if __has_include(<torch/csrc/jit/api/object.h>)
#include <torch/csrc/jit/api/object.h>
#endif

// This one needs nlohmann's JSON library, which torch does not bundle.
#if __has_include(<ATen/functorch/TensorWrapper.h>) && __has_include(<nlohmann/json.hpp>)
#include <ATen/functorch/TensorWrapper.h>
#endif

// A template has DWARF only where it is used. mkldnn's tensors keep one intrusive pointer as their handle.
struct heapscope_instances {
    at::OpaqueTensorImpl<c10::intrusive_ptr<c10::intrusive_ptr_target>> opaque_tensor;
};
