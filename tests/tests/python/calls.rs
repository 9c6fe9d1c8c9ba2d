//! `tracetap calls` for Python and Perl, and the scripts that are theirs alone.

use crate::vm::Python;
use tracetap_tests::Scratch;

const SHOP: &str = "class Cart:
    def add(self, item, qty=1):
        if qty > 9: raise ValueError(qty)
        return [item] * qty
def buy():
    for order in [('tea', 1), (\"it's\", 2), ('milk', 10)]:
        try: Cart().add(*order)
        except ValueError: pass
";
const PERL_SHOP: &str = r#"package Shop::Cart; sub add { die "too many\n" if $_[1]{qty} > 9; return $_[0] }
package main; eval { my $got = Shop::Cart::add( $_->[0], { qty => $_->[1] } ) } for [ tea => 1 ], [ milk => "2" ], [ rum => 10 ];
"#;

/// The lines without their times, tasks and addresses.
fn calls(command: &str, arguments: &[&str]) -> Vec<String> {
    let scratch = Scratch::default();
    scratch.write("shop.py", SHOP);
    scratch.write("store.py", "from shop import (\n    buy as purchase,  # renamed\n)\n");
    scratch.write("shop.pl", PERL_SHOP);
    let run = scratch.tracetap(&[&["calls", "-c", command], arguments].concat()).ok();
    let plain = |line: &str| {
        let line = line.find(['s', 'S', '_']).map_or(line, |start| &line[start..]);
        line.split_once("self=<")
            .zip(line.split_once(">, "))
            .map_or(line.into(), |((start, _), (_, end))| format!("{start}{end}"))
    };
    run.stdout.lines().map(plain).collect()
}

#[test]
fn python_s_calls_are_chosen_and_printed_as_python_would() {
    for python in [Python::OLDEST, Python::NEWEST] {
        let calls = |arguments: &[&str]| calls(&python.command("-c 'import shop; shop.buy()'"), arguments);
        assert_eq!(
            calls(&["shop.Cart.add(_, qty > 1) -> return"]),
            [
                r"shop.Cart.add(item='it\'s', qty=2)",
                r"shop.Cart.add -> ['it\'s', 'it\'s']",
                "shop.Cart.add(item='milk', qty=10)",
                "shop.Cart.add ** ValueError(10)"
            ]
        );
        assert_eq!(
            calls(&["shop.Cart(_, 'tea') -> stack"])[..2],
            ["shop.Cart.add(item='tea', qty=1)", "shop:Cart.add (shop.py:2)"]
        );
        assert_eq!(calls(&["store.purchase"]), ["shop.buy()"]);
        assert!(
            calls(&["shop:add(item != 'tea') -> count, time"])[1]
                .split_whitespace()
                .take(2)
                .eq(["shop.Cart.add", "2"])
        );
        assert!(calls(&["shop.buy", "--slower-than", "1ns"])[0].ends_with(" in shop.buy()"));
        assert!(calls(&["shop.buy", "--slower-than", "1h"]).is_empty());
    }
}

#[test]
fn perl_s_are_too() {
    assert_eq!(
        calls("perl shop.pl", &["Shop::Cart::add(_, _{qty} >= 2) -> return"]),
        [
            r#"Shop::Cart::add("milk", {"qty" => "2"})"#,
            r#"Shop::Cart::add -> "milk""#,
            r#"Shop::Cart::add("rum", {"qty" => 10})"#,
            r#"Shop::Cart::add ** "too many\n""#
        ]
    );
}

#[test]
fn a_mistake_in_a_pattern_is_shown() {
    let scratch = Scratch::default();
    scratch.write("shop.py", format!("{SHOP}buy()\n"));
    let calls = |pattern| scratch.tracetap(&["calls", "-c", "python3 shop.py", pattern]);
    calls("shop.buy -> retrun").says(1, "did you mean 'return'?");
    calls("shop.Cart.add(qty >)").says(1, "expected a number");
    calls("shop.Cart.ad").says(1, "did you mean 'Cart.add'?");
    calls("shop.Cart.add(quantity > 1)").says(0, "no call had an argument 'quantity'");
}

#[test]
fn perl_s_exceptions_are_counted_under_the_name_as_it_is_written() {
    let scratch = Scratch::default();
    scratch.write("shop.pl", PERL_SHOP);
    let run = scratch.tracetap(&["-c", "perl shop.pl", "-s", "exceptions", "Shop::Cart::add"]).ok();
    assert!(run.stdout.contains("1  Shop.Cart:add  too many"), "{run:?}");
}

#[test]
fn what_holds_up_an_event_loop_is_found_and_what_only_waits_is_not() {
    for (python, event_loop) in [(Python::OLDEST, "asyncio"), (Python("14"), "uvloop")] {
        let command = python.command(&format!("@blocker.py {event_loop}"));
        let shown = Scratch::default().tracetap(&["-c", &command, "-s", "blocking"]).ok().stdout;
        let has = |function| shown.contains(&format!("__main__:{function} (blocker.py:"));
        assert!(has("fetch") && has("tidy") && !has("innocent"), "{shown}");
    }
}
