"""From LLVM's intermediate representation to machine code. Only this file imports llvmlite."""

from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm  # type: ignore[import-untyped, unused-ignore]

from mapred.kernels import boxing, patterns, runtime


class MachineCode:
    """The function `run` of a module. It lies at `entry` for as long as this object lives."""

    def __init__(self, text: str) -> None:
        # An engine owns its machine, so each needs a new one.
        machine = _target().create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=2, jit=True
        )
        module = llvm.parse_assembly(text)
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()

        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        builder.getModulePassManager().run(module, builder)

        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.entry: int = self._engine.get_function_address("run")


machine_code = lru_cache(maxsize=64)(MachineCode)
"""MachineCode with a cache, because a step that runs again with other side inputs gives the same text."""


@cache
def _target() -> Any:
    """Set LLVM up for this processor, tell it where the kernels' routines are, and give its target."""
    if llvm.llvm_version_info < (20,):
        llvm.initialize()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in (runtime.addresses() | boxing.addresses() | patterns.addresses()).items():
        llvm.add_symbol(f"mapred.{name}", address)
    return llvm.Target.from_triple(llvm.get_process_triple())
