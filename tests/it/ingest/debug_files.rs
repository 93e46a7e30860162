//! The places where binaries and their debug files are found.

use super::recording::build_id;
use super::{Recording, chain_built_by, diagnosed, frames, sample_chain, whole_chain};
use crate::support::{RECORD, json};

#[test]
fn a_debug_file_is_found_in_each_usual_place() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    let id = build_id(&sandbox, "app").unwrap();
    let by_id = format!(".build-id/{}/{}", &id[..2], &id[2..]);
    sandbox.sh(
        "objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app; mv app.dbg .held",
    );
    for (place, flags) in [
        ("app.dbg", ""),
        (".debug/app.dbg", ""),
        (&format!(".debug/{by_id}/debug"), ""),
        (&format!("root/usr/lib/debug/{by_id}.debug"), "--symfs root"),
        ("root/usr/lib/debug/$PWD/app.dbg", "--symfs root"),
        ("any/depth/and/name", "--debug-dir any"),
    ] {
        sandbox.sh(&format!("rm -f pipa.db; install -D .held {place}; $PIPA ingest --run r {flags}; rm {place}"));
        assert_eq!(frames(&sandbox, "r"), whole_chain(), "{place}");
        assert_eq!(sandbox.cell("SELECT mnemonic FROM epm WHERE samples > 0"), "nop", "{place}");
    }
}

#[test]
fn a_binary_is_found_in_a_mirror_and_beside_its_profile() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    sandbox.sh("install -D app root/$PWD/app; mkdir copied; mv app copied; cp perf.data copied");
    for (run, arguments) in [("mirror", "--symfs root"), ("beside", "copied/perf.data")] {
        sandbox.sh(&format!("rm -f pipa.db; $PIPA ingest --run {run} {arguments}"));
        assert_eq!(frames(&sandbox, run), whole_chain());
    }
}

#[test]
fn a_linked_file_of_another_build_is_passed_over() {
    for id in ["sha1", "none"] {
        let sandbox = chain_built_by(&format!(
            "gcc -O1 -g -Wl,--build-id={id} chain.c -o app; gcc -O1 -g -Wl,--build-id={id} -Dwork=other chain.c -o other"
        ));
        sample_chain(&sandbox);
        sandbox.sh("objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app
            $PIPA --db right.db ingest --run r; objcopy --only-keep-debug other app.dbg; $PIPA ingest --run r");
        assert_eq!(sandbox.cell("SELECT function FROM samples"), "[unknown]", "{id}");
        sandbox.sh("mv right.db pipa.db");
        assert_eq!(frames(&sandbox, "r"), whole_chain(), "{id}");
    }
}

#[test]
fn names_that_dwz_moved_are_found_or_their_loss_is_reported() {
    for (version, form) in [(4, ""), (5, ""), (5, "--dwarf-5")] {
        let sandbox = chain_built_by(&format!(
            "sed -i 's/step/a_name_long_enough_to_be_worth_sharing/' chain.c
             gcc -O1 -gdwarf-{version} chain.c -o app; gcc -O1 -gdwarf-{version} -no-pie chain.c -o twin
             dwz {form} -m common.debug -M $PWD/common.debug app twin"
        ));
        sample_chain(&sandbox);
        let expected = json!([["a_name_long_enough_to_be_worth_sharing", 2], ["work", 5], ["main", 8]]);
        sandbox.pipa("ingest --run r");
        assert_eq!(frames(&sandbox, "r"), expected, "{form}");

        sandbox.sh("rm pipa.db; mkdir kept; mv common.debug kept/; $PIPA ingest --run r");
        assert_eq!(sandbox.rows("SELECT function, line FROM epm WHERE samples > 0"), [json!(["work", 2])]);
        assert_eq!(sandbox.cell("SELECT count(*) FROM stack_frames WHERE function = ''"), 0);
        assert_eq!(diagnosed(&sandbox, "r", "bad_debug_info"), 1, "{form}");

        sandbox.pipa("symbolize --debug-dir kept");
        assert_eq!(frames(&sandbox, "r"), expected, "{form}");
        assert_eq!(diagnosed(&sandbox, "r", "bad_debug_info"), json!(null));
    }
}

#[test]
fn split_dwarf_is_read_from_both_compilers_and_from_packages() {
    for build in [
        "gcc -O1 -g -gsplit-dwarf -c chain.c; gcc chain.o -o app",
        "clang -O1 -g -gsplit-dwarf -c chain.c; clang chain.o -o app",
        "clang -O1 -g -gsplit-dwarf -c chain.c; clang chain.o -o app; llvm-dwp chain.dwo -o app.dwp; rm chain.dwo",
        "clang -O1 -g -gsplit-dwarf=single -c chain.c; clang chain.o -o app",
        "gcc -O1 -g -flto chain.c -fno-ipa-cp -fno-ipa-sra -o app",
    ] {
        let sandbox = chain_built_by(build);
        sample_chain(&sandbox);
        sandbox.pipa("ingest --run r");
        assert_eq!(frames(&sandbox, "r"), whole_chain(), "{build}");
    }
}

#[test]
fn perfs_cache_and_its_archives_stand_in_for_deleted_binaries() {
    let sandbox = chain_built_by(
        "sed -i 's/work(&counter);/while (counter < 50000000) work(\\&counter);/; s/return counter/return 0/' chain.c",
    );
    sandbox.sh(&format!("gcc -O1 -g chain.c -o app; {} -o perf.data ./app; rm app", RECORD.replace(" -N", "")));
    let finds_the_program = |arguments: &str| {
        sandbox.sh(&format!("rm -f pipa.db; $PIPA ingest {arguments}"));
        assert!(
            sandbox.number("SELECT total(samples) FROM epm WHERE function = 'work' AND line = 2") > 0.0,
            "{arguments}"
        );
    };
    finds_the_program("");
    sandbox.sh("perf archive; rm -r .debug");
    finds_the_program("");
    sandbox.sh("mv perf.data.tar.bz2 symbols.tar.bz2");
    finds_the_program("--debug-dir symbols.tar.bz2");
    sandbox.sh("cp symbols.tar.bz2 perf.symbols.tar.bz2; tar cjf all.tar.bz2 perf.data perf.symbols.tar.bz2");
    finds_the_program("all.tar.bz2");
}

#[test]
fn a_list_of_ids_verifies_a_recording_that_has_none() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    let stack = recording.load("app").chain_stack();
    let (_, id, path) = recording.ids.remove(0);
    recording.file.sample(&stack, 1);
    recording.save("perf.data");
    sandbox.write("ids", format!("{id} {path}\r\n"));
    sandbox.sh(
        "mkdir kept; mv app kept/old; gcc -O0 chain.c -o app; $PIPA ingest --run r --buildid-list ids --debug-dir kept",
    );
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(diagnosed(&sandbox, "r", "build_id_unverified"), json!(null));
}
