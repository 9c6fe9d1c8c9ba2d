//! No value that a C program or Lua lends can harm it.

use crate::values::{Generator, seed};
use tracetap_tests::{built, root};

#[test]
fn a_host_s_endless_circular_and_unknown_values_are_read_within_bounds() {
    // In the second notation every word is empty, so a value can be written for ever and fill no buffer.
    for notation in [String::new(), format!("'{}'", "\t".repeat(13))] {
        let command = format!("'{}' {} 300 {notation}", built("fixtures/values").display(), seed());
        let arguments = ["args.value", "args.other"];
        let generator = Generator {
            command: &command,
            probe: "made:::take",
            keys: arguments,
            in_d: arguments,
            events: 300,
        };
        assert_eq!(generator.read_in_every_way(), "0 changes\n");
    }
}

#[test]
fn every_kind_of_lua_value_is_read_within_bounds_and_no_metamethod_runs() {
    let (modules, script) = (built("fixtures"), root().join("tests/embedding/values.lua"));
    let lua = format!("env 'LUA_CPATH={}/?.so' lua5.4 -l traced", modules.display());
    let generator = Generator {
        command: &format!("{lua} '{}' {} 100", script.display(), seed()),
        probe: "lua::take:function-entry",
        keys: ["args.args.0", "args.args.1"],
        in_d: ["args.args[0]", "args.args[1]"],
        events: 100,
    };
    assert_eq!(generator.read_in_every_way(), "0 traps\n");
}
