//! The manual. Each page that has commands is a test, named by its path.

mod commands;
mod file_format;
mod other_tools;
mod page;
mod references;

use libtest_mimic::{Arguments, Trial};
use page::Page;
use std::process::ExitCode;
use tracetap_tests::{Scratch, built, root};

fn the_demo_traces_the_compiler_with_three_tracers() {
    // `make demo` builds no other host.
    let (scratch, built) = (Scratch::default(), built("").display().to_string());
    let parts = format!(
        "mkdir -p lib && cp '{built}/tracetap' '{built}/big_binaries.so' . && ln -s '{built}/lib/tracetap' lib"
    );
    let run = scratch.shell(&format!("{parts} && '{}' .", root().join("scripts/demo").display())).ok();
    for part in ["erlang:lists:foldl/3:function-entry", "weight=1000", "|@"] {
        assert!(run.stdout.contains(part), "{run:?}");
    }
    assert_eq!(run.stderr.matches(" 0 dropped, 0 errors").count(), 3);
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

macro_rules! trials {
    ($($test:path),* $(,)?) => { vec![$(trial(stringify!($test), $test)),*] };
}

fn main() -> ExitCode {
    let mut trials = trials![
        the_demo_traces_the_compiler_with_three_tracers,
        file_format::each_kind_of_value_is_read_as_the_report_shows_it,
        file_format::compressed_and_rotated_parts_are_each_read_alone,
        file_format::drops_are_read_in_their_places,
        other_tools::each_call_that_stands_beside_a_command_shows_the_same,
        references::every_link_leads_somewhere,
        references::the_readme_lists_every_page,
        references::a_block_that_its_page_does_not_run_names_the_test_that_does,
        references::each_test_that_the_page_on_safety_names_is_there,
        references::every_option_of_a_stock_backend_is_described,
    ];
    let pages = Page::all().into_iter().filter(|page| page.text.contains("\n```console"));
    trials.extend(pages.map(|page| trial(page.path.display().to_string(), move || commands::run(&page))));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
