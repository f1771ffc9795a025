"""The sweep: deciding which runs to make, training them under Ray Tune, and storing their results.

`run_sweep` starts the first of three kinds of process, and each starts the next:

    the driver              protocol says what may run, scheduler what runs next; tune runs it, recorder stores it
    a Tune actor per CPU    worker
    its training process    training

A `Job` travels down this list and `Update`s travel back up. Only the driver stores results.
"""
