//! `examples/embed`: the runtime as a library, with a capability of the program's own.

use std::process::Command;

use wasmill_e2e::{Pipeline, Record, Run, profile_dir};

#[test]
fn a_handler_calls_into_the_program_that_embeds_the_runtime_and_runs_nowhere_else() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_guest("price-orders");
    let orders = ["tea", "tea,cake", "kettle,tea,tea"];
    (pipeline.input).send(orders.map(|order| Record::new("customer", order)));

    (pipeline.try_to_end()).assert_error(&["example:shop/catalog"]);

    let mut shop = Command::new(profile_dir().join("shop"));
    shop.arg(pipeline.manifest_file())
        .env("WASMILL_CACHE_DIR", pipeline.dir().join("cache"));
    let exit = Run::start(&mut shop).wait().assert_success();

    assert_eq!(exit.stdout, "2 priced, 1 refused\n");
    assert_eq!(pipeline.output.texts(), ["450", "3800"]);
    assert_eq!(pipeline.dead_letters.texts(), ["tea,cake"]);
    assert!(pipeline.caught_up());
}
