//! An event is SECONDS TASK PROBE name=value ..., with values in Erlang's notation for any language.

use tracetap_abi::Verdict::Keep;
use tracetap_abi::Verdict::Pass;
use tracetap_abi::testing::feed;

const EVENTS: &[&str] = &[
    "0.001 <0.85.0> erlang:shop:price/1:function-entry args=[{tea,2}]",
    "0.002 <0.85.0> erlang:shop:price/1:function-return value=6",
    "0.003 <0.86.0> erlang:shop:price/1:function-return value=250",
    "0.004 <0.86.0> erlang:shop:price/1:function-return value={error,sold_out}",
];

#[test]
fn it_passes_on_the_values_above_the_limit() {
    let results = feed("my_backend above=100", EVENTS).unwrap();
    assert_eq!(results.verdicts, [Keep, Keep, Pass, Keep]);
    assert!(results.output.contains("value=250"));
    let row = results.row("value", &["erlang:shop:price/1:function-return"]);
    assert_eq!((row.count, row.value), (1, Some(250.0)));
}

#[test]
fn it_refuses_a_limit_that_is_no_number() {
    let refusal = feed("my_backend above=lots", EVENTS).unwrap_err();
    assert!(refusal.to_string().contains("expected a whole number"));
}
