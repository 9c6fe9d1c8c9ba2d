//! Adds recorded stacks to a profile, and gives them back with their lines.

use super::tree::FunctionId;
use super::tree::NodeId;
use super::tree::Profile;
use tracetap_core::model::text::CUT;
use tracetap_format::stack;

/// Past this many different sets of lines, a stack is at the first lines of its functions.
const MAX_LINE_SETS: usize = 1 << 18;

impl Profile {
    pub fn add_stack(&mut self, stack: &str, amount: f64) -> NodeId {
        let (frames, is_cut) = stack::frames(if stack.is_empty() { "[no stack]" } else { stack });
        let (mut node, mut name, mut lines) = (NodeId::ROOT, String::new(), Vec::new());
        if is_cut {
            self.note(format!("some stacks were cut, and their outer frames are '{CUT}'"));
            let function = self.label(CUT);
            node = self.child(node, function);
        }
        for frame in frames.rev().map(stack::with_location) {
            name.clear();
            name.extend([frame.module, frame.separator, frame.function]);
            // A function is one box, whichever line it is at.
            let function = self.intern(&name, Some((frame.file, 0)));
            node = self.child(node, function);
            lines.push(frame.line);
        }
        self.add(node, amount);
        lines.reverse();
        let key = (node.index(), lines.into());
        if self.lines.len() < MAX_LINE_SETS || self.lines.contains_key(&key) {
            *self.lines.entry(key).or_default() += amount;
        }
        node
    }

    /// What was spent in a node itself, by its frames' functions and lines, innermost first.
    pub(super) fn by_lines(&self, node: NodeId) -> Vec<(Vec<(FunctionId, u32)>, f64)> {
        let frames = |lines: &[u32]| {
            let line = |(depth, function): (usize, FunctionId)| {
                (function, lines.get(depth).copied().unwrap_or(self.functions()[function.index()].line))
            };
            self.stack(node).enumerate().map(line).collect()
        };
        let known = self.lines.range((node.index(), Box::default())..(node.index() + 1, Box::default()));
        let mut parts: Vec<_> = known.map(|((_, lines), amount)| (frames(lines), *amount)).collect();
        let rest = self.nodes()[node.index()].own - parts.iter().map(|(_, amount)| amount).sum::<f64>();
        if parts.is_empty() || rest >= 0.5 {
            parts.push((frames(&[]), rest));
        }
        parts
    }
}
