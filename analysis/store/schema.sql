-- Format 3 of the results store. Columns marked JSON hold JSON text.
-- A new column goes last in its table, where the migration in schema.py adds it to an older store.

-- name, quick, space (the document after --set), compare (pairs of arch names, or null), search, test
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL /* JSON */);

-- One row for each command that wrote to the store.
CREATE TABLE launches (
    launch INTEGER PRIMARY KEY,
    started TEXT NOT NULL,
    command TEXT NOT NULL,
    versions TEXT NOT NULL, -- JSON: package -> version
    hardware TEXT NOT NULL, -- JSON
    notes TEXT NOT NULL DEFAULT '[]' -- JSON: sentences that a report must disclose
);

CREATE TABLE cells (
    arch TEXT NOT NULL,
    env TEXT NOT NULL,
    position INTEGER NOT NULL,
    info TEXT NOT NULL, -- JSON: analysis.cells.CellInfo
    PRIMARY KEY (arch, env)
);

CREATE TABLE runs (
    run_id TEXT PRIMARY KEY,
    arch TEXT NOT NULL,
    env TEXT NOT NULL,
    phase TEXT NOT NULL CHECK (phase IN ('screen', 'search', 'test')),
    trial INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('running', 'done', 'failed', 'diverged', 'pruned', 'interrupted')),
    steps INTEGER NOT NULL DEFAULT 0,
    score REAL,
    auc REAL,
    params INTEGER,
    seconds REAL,
    config TEXT NOT NULL DEFAULT '{}', -- JSON: the resolved config, defaults included
    draw TEXT NOT NULL DEFAULT '{}', -- JSON: searched key -> this trial's value
    error TEXT,
    policy TEXT,
    source TEXT NOT NULL DEFAULT 'trained' CHECK (source IN ('trained', 'imported')),
    superseded INTEGER NOT NULL DEFAULT 0,
    notes TEXT NOT NULL DEFAULT '[]', -- JSON: sentences
    launch INTEGER REFERENCES launches, -- the launch that first started it
    machine TEXT, -- JSON: the worker's versions and hardware, and how the run trained; see docs/store.md
    -- Since format 2:
    repeat INTEGER NOT NULL DEFAULT 0 -- which of its cell's independent searches the run belongs to
);
CREATE INDEX runs_by_cell ON runs (arch, env, phase, trial);

CREATE TABLE curves (
    run_id TEXT NOT NULL REFERENCES runs,
    steps INTEGER NOT NULL,
    seconds REAL,
    episodes INTEGER,
    return_mean REAL,
    return_last100 REAL,
    replay_error REAL,
    -- Since format 2:
    episode_length REAL,
    entropy REAL,
    value_loss REAL,
    explained_variance REAL,
    approx_kl REAL,
    clip_fraction REAL,
    grad_norm REAL,
    discounted_return REAL,
    PRIMARY KEY (run_id, steps)
) WITHOUT ROWID;

-- kind: info (label: the key), test_args (label: "delay=8"), memory_length or memory_wipe (label: the number)
CREATE TABLE evaluations (
    run_id TEXT NOT NULL REFERENCES runs,
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    score REAL,
    PRIMARY KEY (run_id, kind, label)
) WITHOUT ROWID;

-- The latest checkpoint of each unfinished run. It lives here so that it commits together with the curve.
CREATE TABLE checkpoints (run_id TEXT PRIMARY KEY REFERENCES runs, steps INTEGER NOT NULL, data BLOB NOT NULL);

CREATE TABLE throughput (
    point TEXT PRIMARY KEY, -- a hash of what was measured; measuring it again replaces the row
    launch INTEGER REFERENCES launches,
    arch TEXT NOT NULL,
    env TEXT NOT NULL,
    engine TEXT NOT NULL, -- fused, rllib, or a peer: rllib_stock, sb3
    device TEXT NOT NULL, -- cpu, gpu:0, ...
    device_name TEXT,
    precision TEXT NOT NULL,
    num_envs INTEGER NOT NULL,
    batch_steps INTEGER,
    grid TEXT NOT NULL DEFAULT '{}', -- JSON: gridded key -> this point's value
    config TEXT NOT NULL DEFAULT '{}', -- JSON
    status TEXT NOT NULL, -- done, out_of_memory, failed
    error TEXT,
    repeats INTEGER,
    steps_per_second REAL, -- the median of the repeats, then the slowest and the fastest
    steps_per_second_low REAL,
    steps_per_second_high REAL,
    env_share REAL, -- shares of training time, from 0 to 1
    acting_share REAL,
    learning_share REAL,
    latency_p50 REAL, -- seconds to act on one observation
    latency_p99 REAL,
    compile_seconds REAL,
    peak_bytes INTEGER,
    params INTEGER,
    flops_per_step REAL,
    matmul_share REAL, -- of the device's measured matrix-product rate
    -- Since format 2:
    backend TEXT,
    pack INTEGER, -- runs trained together in one program
    plain INTEGER -- 1 if the CPU shortcuts were off
);
