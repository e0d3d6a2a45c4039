//! The ways in which a made-up job fails, and what each leaves in its log.
//!
//! `{nid}`, `{cname}` and `{rank}` stand for where it arose, and `{head}` for the first node.

use rapsheet_ingest::job::JobState;

pub struct Symptom {
    pub state: JobState,
    pub exit_code: i32,
    pub lines: &'static str,
    /// What srun says of the first task to end, if one ends by itself.
    pub task_end: Option<&'static str>,
}

const fn crash(exit_code: i32, task_end: &'static str, lines: &'static str) -> Symptom {
    Symptom { state: JobState::Failed, exit_code, lines, task_end: Some(task_end) }
}

const fn ended(state: JobState, exit_code: i32, lines: &'static str) -> Symptom {
    Symptom { state, exit_code, lines, task_end: None }
}

pub const ECC: Symptom = crash(
    134,
    "Aborted",
    "CUDA error at src/gpu/halo.cu:311: cudaStreamSynchronize failed: uncorrectable ECC error encountered
Rank {rank} [{ctime}] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process {rank}",
);

pub const LOST_GPU: Symptom = crash(
    1,
    "Exited with exit code 1",
    "{rank}: Unable to determine the device handle for GPU 0000:02:00.0: GPU is lost.  Reboot the system to recover this GPU
Rank {rank} [{ctime}] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process {rank}",
);

pub const ILLEGAL_ADDRESS: Symptom = crash(
    134,
    "Aborted",
    "CUDA error at src/gpu/stencil.cu:88: an illegal memory access was encountered
Rank {rank} [{ctime}] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process {rank}",
);

pub const DEAD_NODE: Symptom = ended(
    JobState::NodeFail,
    0,
    "srun: error: Node failure on {nid}
slurmstepd: error: *** JOB {job} ON {head} CANCELLED AT {time} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***",
);

/// Names no node at all.
pub const BAD_NUMBERS: Symptom =
    ended(JobState::Failed, 1, "ERROR: residual is NaN after the halo exchange; the solver has diverged");

pub const LUSTRE: Symptom = crash(
    1,
    "Exited with exit code 1",
    "Traceback (most recent call last):
  File \"/scratch/{user}/{code}/driver.py\", line 142, in write_checkpoint
    with open(path, \"wb\") as checkpoint:
OSError: [Errno 108] Cannot send after transport endpoint shutdown: '/scratch/{user}/{code}/restart.{job}.h5'",
);

pub const SEGFAULT: Symptom = crash(
    174,
    "Exited with exit code 174",
    "forrtl: severe (174): SIGSEGV, segmentation fault occurred
Image              PC                Routine            Line        Source
{code}             00000000006A21D4  exchange_ghosts_          418  ghosts.f90
{code}             00000000004410B7  advance_                   96  stepper.f90
{code}             0000000000403F52  MAIN__                     57  main.f90",
);

pub const MISSING_LIBRARY: Symptom = ended(
    JobState::Failed,
    127,
    "/scratch/{user}/{code}/bin/{code}: error while loading shared libraries: libhdf5_parallel.so.200: cannot open shared object file: No such file or directory",
);

/// What a node without its software tree does to a job: as a script's host, and as any of its nodes.
pub const MISSING_COMMAND: Symptom = ended(
    JobState::Failed,
    127,
    "/var/spool/slurmd/job{job}/slurm_script: line 14: {code}: command not found",
);

pub const MISSING_PROGRAM: Symptom = crash(
    2,
    "Exited with exit code 2",
    "slurmstepd: error: execve(): /apps/{code}/bin/{code}: No such file or directory",
);

pub const TIME_LIMIT: Symptom = ended(
    JobState::Timeout,
    0,
    "slurmstepd: error: *** JOB {job} ON {head} CANCELLED AT {time} DUE TO TIME LIMIT ***
srun: Job step aborted: Waiting up to 32 seconds for job step to finish.",
);

pub const CANCELLED: Symptom = ended(
    JobState::Cancelled,
    0,
    "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.
slurmstepd: error: *** JOB {job} ON {head} CANCELLED AT {time} ***",
);

pub const OUT_OF_MEMORY: Symptom = Symptom {
    state: JobState::OutOfMemory,
    exit_code: 125,
    lines: "slurmstepd: error: Detected 1 oom_kill event in StepId={job}.0. Some of the step tasks have been OOM Killed.",
    task_end: Some("Out Of Memory"),
};

pub const GPU_MEMORY: Symptom = crash(
    1,
    "Exited with exit code 1",
    "Traceback (most recent call last):
  File \"/scratch/{user}/{code}/driver.py\", line 77, in step
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has a total capacity of 15.89 GiB of which 912.00 MiB is free.",
);

pub const MISSING_INPUT: Symptom = ended(
    JobState::Failed,
    1,
    "Traceback (most recent call last):
  File \"/scratch/{user}/{code}/driver.py\", line 31, in <module>
    mesh = read_mesh(options.mesh)
FileNotFoundError: [Errno 2] No such file or directory: '/scratch/{user}/{code}/inputs/mesh.{rank}.h5'",
);

pub const QUOTA: Symptom = ended(
    JobState::Failed,
    1,
    "cp: error writing '/home/{user}/{code}/fields.{job}.nc': Disk quota exceeded",
);

/// What may end any job on any node, each with its chance.
pub const EVERYDAY: [(f64, &Symptom); 9] = [
    (0.030, &TIME_LIMIT),
    (0.025, &CANCELLED),
    (0.012, &OUT_OF_MEMORY),
    (0.008, &GPU_MEMORY),
    (0.015, &MISSING_INPUT),
    (0.004, &QUOTA),
    (0.003, &ILLEGAL_ADDRESS),
    (0.001, &BAD_NUMBERS),
    (0.0008, &ECC),
];
