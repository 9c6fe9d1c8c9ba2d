//! Stacks as hosts write them: a frame on each line, innermost first.

use super::tree::{NodeId, Profile};
use tracetap_core::text::CUT;

impl Profile {
    pub fn add_stack(&mut self, stack: &str, amount: f64) {
        let mut node = NodeId::ROOT;
        for frame in if stack.is_empty() { "[no stack]" } else { stack }.lines().rev() {
            let function = if node == NodeId::ROOT && frame.ends_with(CUT) {
                self.note(format!("some stacks were cut, and their outer frames are '{CUT}'"));
                self.label(CUT)
            } else {
                let (name, file) = split(frame).unwrap_or((frame, ""));
                self.intern(name, Some((file, 0)))
            };
            node = self.child(node, function);
        }
        self.add(node, amount);
    }
}

/// The function and the file of `function (file:line)`. The line goes, so that a function is one box.
fn split(frame: &str) -> Option<(&str, &str)> {
    let (place, line) = frame.strip_suffix(')')?.rsplit_once(':')?;
    line.parse::<u32>().ok()?;
    // Both a file's name and a function's may have brackets of their own.
    let mut depth = 0;
    let (open, _) = place.char_indices().rev().find(|(_, character)| {
        depth += i32::from(*character == ')') - i32::from(*character == '(');
        depth < 0
    })?;
    Some((place[..open].strip_suffix(' ')?, &place[open + 1..]))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_frame_loses_its_place_and_nothing_else() {
        for (frame, expected) in [
            ("lists:seq/2 (lists.erl:243)", Some(("lists:seq/2", "lists.erl"))),
            ("lists:seq/2", None),
            ("m:'test (slow)'/0 (my app (copy)/m.erl:7)", Some(("m:'test (slow)'/0", "my app (copy)/m.erl"))),
            ("main:__ANON__ ((eval 3):1)", Some(("main:__ANON__", "(eval 3)"))),
            ("[vm]", None),
        ] {
            assert_eq!(split(frame), expected);
        }
    }
}
