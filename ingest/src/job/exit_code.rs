/// What an exit code says by convention, on Linux. A program is free to exit with any of these itself.
pub fn exit_code_meaning(code: i32) -> Option<&'static str> {
    Some(match code {
        126 => "a command could not be executed",
        127 => "a command was not found",
        129 => "SIGHUP, a hang-up",
        130 => "SIGINT, an interrupt",
        131 => "SIGQUIT, a request to quit",
        132 => "SIGILL, an illegal instruction",
        133 => "SIGTRAP, a breakpoint or trap",
        134 => "SIGABRT, an abort",
        135 => "SIGBUS, a bus error",
        136 => "SIGFPE, an arithmetic error",
        137 => "SIGKILL, a kill",
        138 => "SIGUSR1, a signal that was not caught",
        139 => "SIGSEGV, a segmentation fault",
        140 => "SIGUSR2, a signal that was not caught",
        141 => "SIGPIPE, a broken pipe",
        142 => "SIGALRM, a timer",
        143 => "SIGTERM, a request to end",
        152 => "SIGXCPU, the limit on CPU time",
        153 => "SIGXFSZ, the limit on a file's size",
        159 => "SIGSYS, a forbidden system call",
        // Slurm keeps its own error numbers where a wait status belongs, so their low bits read as signals.
        181 => "Slurm's 0:53, the job's output or input file could not be opened",
        253 => "Slurm's 0:125, out of memory",
        _ => return None,
    })
}
