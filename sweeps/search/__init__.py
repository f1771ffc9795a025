"""The sweep: deciding which runs to make, training them under Ray Tune, and storing their results.

Four kinds of process take part, each started by the one before:

    the driver              sweep -> scheduler, which asks protocol what may run and tells recorder what happened
    the Ray process         tune, started by ray_process
    a Tune actor per CPU    worker
    its training process    training

A `Job` travels down this list and `Update`s travel back up. Only the driver writes to the results folder.
"""
