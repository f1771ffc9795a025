"""The sweep: deciding which runs to make, training them under Ray Tune, and storing their results.

`run_sweep` starts the first of three kinds of process, and each starts the next:

    the driver              protocol says what may run, scheduler what runs next; tune runs it, recorder stores it
    a Tune actor per CPU    worker
    its training process    training

A `Job` travels down this list and `Update`s travel back up. Only the driver stores results.

One run passes through these files of `sweeps/`, from the command to the store:

    The command
      cli.py               parses the arguments, and turns errors and signals into exit codes
      commands/run.py      calls `run_sweep`, and says how to resume if that stops early
      search/sweep.py      `run_sweep` loads the space, starts the `Driver`, shows its progress and writes the report
      space/load.py        `load_space` turns the file into a checked `Space`
    The driver
      search/sweep.py      `Driver.drive` opens the store, makes `Stages` and starts Tune, which calls the scheduler
      search/stages.py     gives the scheduler its plans: any screen's first, and then rounds until the deadline
      search/protocol.py   each search has a `SearchPlan`, whose `next_runs` draws a trial with Optuna
      spec.py              defines the `RunSpec` of each run, and its id
      search/scheduler.py  puts runs in a `Job` for a free worker, by preference one that has compiled their network.
                           Several cells are searched at once, so that no CPU idles while one waits for its batch
      search/tune.py       runs one Tune trial for each job. `JobCallback` sends the job to the trial's `WorkerActor`
    A Tune actor
      search/worker.py     passes the job to its training process, and replaces that if it stalls, dies or grows
    A training process
      search/training.py   a `Runner` has the engine train the job's runs, and returns an `Update` about once a second
      engines/fused/       `trainer.py` trains a pack, often of one run, by the pure function in `iteration.py`: a
                           rollout, and then PPO's updates in `learner.py`. `engines/evaluation.py` scores the result
    The driver again
      search/recorder.py   commits each update to the store, and tells the plan

`Child`, in `child.py`, starts the driver, each training process, and the probe that builds the user's environments and
cores while a space is checked. Afterwards, in `analysis/`, `loading.py` reads the store, `diagnosis.py` judges the
training, `tables/` makes the tables, `findings/` says what to use, and `reporting/` writes the page.
"""
