"""Our flags for XLA. It reads them from one variable, which may already hold the user's."""

import os

DETERMINISM = "--xla_gpu_deterministic_ops=true"


def for_a_cpu(*extra_options: str) -> tuple[str, ...]:
    # These shorten compiling, which rivals training in a short run.
    options = ("xla_cpu_disable_slp_vectorizer", "xla_cpu_disable_loop_unrolling", *extra_options)
    return (
        "--xla_cpu_parallel_codegen_split_count=1",
        "--xla_cpu_multi_thread_eigen=false",
        "--xla_cpu_prefer_vector_width=512",
        "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        f"--xla_backend_extra_options={','.join(options)}",
    )


def add_flags(*flags: str) -> None:
    """A flag that the user has set keeps their value."""
    theirs = os.environ.get("XLA_FLAGS", "")
    names = {flag.partition("=")[0] for flag in theirs.split()}
    ours = [flag for flag in flags if flag.partition("=")[0] not in names]
    os.environ["XLA_FLAGS"] = " ".join([theirs, *ours]).strip()
