"""Numba's compiler, without the steps that our kernels do not need. Newcomers wait for the rest."""

import gc
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder

# For `with` blocks, closures, inlining before typing, literal arguments and array expressions.
_UNUSED_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
}


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba would build a pipeline for each function, even for those that are only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Without Numba's first, cheap round, which only helps to remove reference counting."""
        if any(function.name == "NRT_incref" for function in self._final_module.functions):
            return super()._optimize_final_module()
        passes, builder = self._codegen._module_pass_manager()
        return passes.run(self._final_module, builder)


class _InlinedLibrary(_KernelLibrary):
    """Its code is optimised and turned into machine code only as a part of its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        inlined = state.flags.no_compile = state.flags.no_cpython_wrapper
        library = _InlinedLibrary if inlined else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # searching the compiler's many objects for cycles takes a sixth of its time
        try:
            compiled = super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
        if compiled.entry_point is not None:
            return compiled
        # Callers find the code by its entry point, for which any new built-in function will do.
        key = [function].copy
        compiled.target_context.insert_user_function(key, compiled.fndesc, [compiled.library])
        return compiled._replace(entry_point=key)
