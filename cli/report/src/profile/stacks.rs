//! Adds recorded stacks to a profile.

use super::tree::NodeId;
use super::tree::Profile;
use tracetap_core::model::text::CUT;
use tracetap_format::stack;

impl Profile {
    pub fn add_stack(&mut self, stack: &str, amount: f64) {
        let (frames, is_cut) = stack::frames(if stack.is_empty() { "[no stack]" } else { stack });
        let (mut node, mut name) = (NodeId::ROOT, String::new());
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
        }
        self.add(node, amount);
    }
}
