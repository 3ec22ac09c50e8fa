"""Numba's compiler, less the work that kernels have no use for. It halves the time of a first call.

Numba optimises each function three times and makes machine code of it, and does all that again in every caller.
"""

import gc
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, config
from numba.core.llvm_bindings import create_pass_builder

# Kernels have no `with`, closures, `literally`, `literal_unroll`, `isinstance` or array expressions.
_UNUSED_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "RewriteDynamicRaises"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
}


@cache
def _untuned_machine(features: str) -> Any:
    """The target's features without its tuning, under which LLVM unrolls every loop many times over.

    Hardware gathers and scatters, which it would use wherever it can, are slower than single loads on most x86 CPUs.
    """
    features += ",+prefer-no-gather,+prefer-no-scatter" if "+avx2" in features else ""
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(features=features)


class _KernelLibrary(codegen.JITCodeLibrary):
    """Optimised once: the other rounds serve to prune reference counts, which kernels do not have."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        builder = create_pass_builder(_untuned_machine(self._codegen._tm_features), config.OPT, config.LOOP_VECTORIZE)
        builder.getModulePassManager().run(self._final_module, builder)


class _PartLibrary(_KernelLibrary):
    """Kept as it is, to be optimised as part of each kernel that calls it."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration and function.linkage != binding.Linkage.internal:
                    function.linkage = linkage


class KernelCompiler(compiler.Compiler):
    library_class: type = _KernelLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        (manager,) = super().define_pipelines()
        if not self.state.flags.auto_parallel.enabled:
            manager.passes = [(step, name) for step, name in manager.passes if step.__name__ not in _UNUSED_PASSES]
            manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and searching them for cycles took a tenth of its time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class PartCompiler(KernelCompiler):
    library_class = _PartLibrary
