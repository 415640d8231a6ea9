import tracemalloc


def peak_bytes(work):
    """The lower peak of two runs: the interpreter's own tables may grow during one of them."""
    work()  # compiles
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            work()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
