//! What makes two failures one.

use rapsheet_ingest::Glossary;

use crate::{CATALOGUE, log};

fn id(text: &str) -> String {
    log(text).diagnose().signature.unwrap().id
}

#[test]
fn wrappers_and_wordings_share_a_signature() {
    assert_eq!(
        id("pycuda._driver.Error: cuCtxSynchronize failed: uncorrectable ECC error encountered"),
        id("F a.cc:3] CUDA_ERROR_ECC_UNCORRECTABLE")
    );
    assert_eq!(
        id("RuntimeError: cell 12 on n01 is inverted"),
        id("7: what():  cell 4096 on gpu-b-7 is inverted")
    );
    assert_eq!(
        id("srun: error: n01: task 0: Segmentation fault"),
        id("forrtl: severe (174): SIGSEGV, segmentation fault occurred")
    );
}

#[test]
fn other_errors_of_one_call_or_shape_do_not() {
    assert_ne!(
        id("cuCtxSynchronize failed: unknown error"),
        id("cuCtxSynchronize failed: uncorrectable ECC error encountered")
    );
    assert_ne!(id("KeyError: 'rate'"), id("KeyError: 'size'"));
    assert_ne!(id("Fatal error:\nthe box is too small"), id("Fatal error:\nthe mesh is empty"));
}

/// Stored links and staff's notes hang on these.
#[test]
fn ids_are_the_same_in_every_build() {
    assert_eq!(
        id("KeyError: 'rate'"),
        format!("error-{}", &blake3::hash(b"keyerror: 'rate'").to_hex()[..12])
    );
    assert_eq!(
        id("ImportError: /w/libhdf5.so.200: cannot open shared object file"),
        "missing-library-libhdf5-so-200"
    );
}

#[test]
fn no_part_of_a_diagnosis_holds_a_secret() {
    for text in [
        "ValueError: the hub refused hf_QzQzQzQz7QzQzQzQzQz4QzQz",
        "RuntimeError: no route to postgres://u1:QzQzQz@db/x",
        "RuntimeError: no route to postgres://a.bc:QzQzQz@db/x",
        "RuntimeError: invalid token QzQz1Qz_Qz2QzQz3Qz",
        "job.sh: line 3: DB_PASSWORD=QzQzQz: command not found",
        "KeyError: 'rate'\nRuntimeError: gave up with HF_TOKEN=QzQzQz",
    ] {
        let shown = serde_json::to_string(&log(text).diagnose()).unwrap();
        assert!(shown.contains("[secret]") && !shown.to_lowercase().contains("qz"), "{shown}");
    }
    assert_eq!(id("OSError: password=one refused"), id("OSError: password=other refused"));
}

#[test]
fn the_glossary_keeps_codes_and_nothing_that_a_user_chose() {
    let glossary = Glossary::new(&CATALOGUE);
    let tell = |text: &str| {
        let id = id(text);
        format!("{} | {}", glossary.id(&id), glossary.error(Some(&id), text))
    };
    for (text, expected) in [
        ("ModuleNotFoundError: No module named 'alice'", "python-missing-module | No Python module …"),
        ("ModuleNotFoundError: No module named '20417733'", "python-missing-module | No Python module …"),
        (
            "ImportError: libjsmith_md.so: cannot open shared object file",
            "missing-library | Missing library …",
        ),
        ("KeyError: 'Alice' on gpu07, CUDA_ERROR_JSMITH", "error | An error that no rule names"),
        ("ValueError: [Errno 22] in results/genomeX", "error | An error that no rule names: errno 22"),
    ] {
        assert_eq!(tell(text), expected);
    }
    for (text, expected) in [
        (
            "NVRM: Xid (PCI:0000:3b:00): 48, pid=7, name=alice_md, DBE",
            "GPU memory error (Xid 48): 0000:3b:00",
        ),
        ("alice.cu:3 CUDA_ERROR_ECC_UNCORRECTABLE on GPU 3", ": CUDA_ERROR_ECC_UNCORRECTABLE, GPU 3"),
        ("srun: error: n01: task 0: Exited with exit code 3", "Exit code 3"),
    ] {
        assert!(tell(text).ends_with(expected) && !tell(text).contains("alice"), "{}", tell(text));
    }
    let memory =
        glossary.error(None, "EDAC MC1: 1 UE on CPU_SrcID#0_MC#1_Chan#2_DIMM#0 (channel:2 slot:0) for bob");
    assert!(memory.to_string().ends_with(": CPU_SrcID#0_MC#1_Chan#2_DIMM#0, channel 2, slot 0"), "{memory}");
}

#[test]
fn a_missing_input_script_and_directory_are_three_mistakes() {
    let missing = |what: &str| id(&format!("{what}: No such file or directory"));
    let ids = ["fopen in.nc", "job.sh: line 2: ./post.sh", "job.sh: line 2: cd: run"].map(missing);
    assert_eq!(ids, ["file-not-found", "script-file-missing", "script-directory-missing"]);
}

#[test]
fn a_job_id_run_as_a_command_splits_no_signature() {
    let unknown = |name: &str| id(&format!("job.sh: line 2: {name}: command not found"));
    assert_eq!(unknown("4410071"), unknown("4410095_3"));
    assert_ne!(unknown("g09"), unknown("g16"));
    assert_eq!(unknown("solver"), id("/var/spool/job71/slurm_script: 2: solver: not found"));
}
