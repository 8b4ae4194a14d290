use super::*;

const LEAST: &str =
    "name = \"orders\"\ncomponent = \"orders.wasm\"\n[input]\ntopics = [\"orders\"]\n";

fn parse(rest: &str) -> Result<Manifest> {
    let environment = |name: &str| (name == "SET").then(|| "a\"\nb = ${SET}".to_owned());
    let manifest: Manifest = parse::parse(&format!("{LEAST}{rest}"), &[], environment)?;
    manifest.validate().map(|()| manifest)
}

fn error(rest: &str) -> String {
    format!("{:#}", parse(rest).unwrap_err())
}

#[test]
fn a_variable_fills_a_value_and_nothing_else() {
    let manifest = parse("# ${UNSET}\n[config]\na = '<${SET}> $${SET} $5'").unwrap();
    assert_eq!(manifest.config.0["a"], "<a\"\nb = ${SET}> ${SET} $5");
    assert_eq!(
        error("[config]\na = '${UNSET}'"),
        "line 6: the environment variable UNSET is not set"
    );
}

#[test]
fn the_guarantee_decides_the_default_commit_interval() {
    let millis = |rest| parse(rest).unwrap().commit_interval().as_millis();
    assert_eq!(millis(""), 1000);
    assert_eq!(millis("[processing]\nguarantee = 'exactly-once'"), 100);
    assert_eq!(
        millis("[processing]\nguarantee = 'exactly-once'\ncommit-interval = '1s'"),
        1000
    );
}

#[test]
fn properties_need_no_quotes() {
    let manifest = parse("[kafka]\nlinger.ms = 5\n\"check.crcs\" = false").unwrap();
    let properties: Vec<_> = manifest
        .kafka
        .0
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(properties, ["check.crcs=false", "linger.ms=5"]);
}

#[test]
fn a_start_time_may_be_quoted_or_not_but_needs_its_offset() {
    let expected = Start::At("2027-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(
        parse("start = 2027-01-01T01:00:00+01:00")
            .unwrap()
            .input
            .start,
        expected
    );
    assert_eq!(
        parse("start = '2027-01-01T00:00:00Z'").unwrap().input.start,
        expected
    );
    assert!(error("start = 2027-01-01T00:00:00").contains("with its offset"));
}

#[test]
fn a_bad_value_is_named_by_its_line_or_key() {
    assert!(error("[retry]\natempts = 3").starts_with("line 6: unknown field `atempts`"));
    assert_eq!(
        error("[retry]\nattempts = 0"),
        "line 6, `attempts`: expected a number from 1, or \"unlimited\""
    );
    assert!(error("[limits]\ntimeout = '0s'").starts_with("[limits] timeout must be"));
    assert!(error("[output]\ntopics = ['orders']").contains("its own output"));
}

#[test]
fn an_error_never_quotes_a_secret() {
    for rest in [
        "[secrets]\ntoken = 'hunter2'",
        "[kafka]\n'sasl.password' = hunter2",
        "[kafka]\na = 'hunter2",
    ] {
        assert!(!error(rest).contains("hunter2"));
    }
}

#[test]
fn a_swap_carries_what_the_handler_and_the_retries_go_by_and_no_more() {
    let keys = |rest| parse("").unwrap().restart_keys(&parse(rest).unwrap());
    let carried = "[processing]\nconcurrency = 3\ndrain = '1s'\nbatch-records = 7\n\
        [retry]\nattempts = 2\n[limits]\nmemory = '9MiB'\n[config]\na = 1\n\
        [secrets]\nb = { env = 'B' }\n[allow]\nhttp = ['https://example.com']";
    assert_eq!(keys(carried), [""; 0]);
    for (change, key) in [
        ("group = 'other'", "[input]"),
        ("[output]\ntopics = ['other']", "[output]"),
        ("[processing]\nordering = 'none'", "[processing]"),
        ("[retry]\non-failure = 'stop'", "[retry] on-failure"),
        ("[kafka]\nlinger.ms = 1", "[kafka]"),
    ] {
        assert_eq!(keys(change), [key]);
    }
}
