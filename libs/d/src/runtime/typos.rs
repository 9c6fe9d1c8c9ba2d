//! Finds an `args.NAME` that none of its clause's probes can have.

use crate::compiler::Shape;
use crate::diagnostic::suggest;
use crate::{ProbeInfo, Program};
use std::collections::HashSet;

/// What the probes that have been offered show of the descriptions that match them.
#[derive(Default)]
pub(super) struct Typos {
    /// The descriptions whose probes all have the arguments of one that has been offered.
    known: HashSet<usize>,
    /// Each clause, and a name of its that some probe has.
    found: HashSet<(usize, usize)>,
}

/// Whether all that the description matches have the same arguments as this probe.
fn is_of_one_shape(description: &str, probe: &ProbeInfo) -> bool {
    let mut fields = description.rsplit(':');
    let (name, provider) = (fields.next(), fields.nth(2).unwrap_or_default());
    let is_built_in = provider.is_empty() && ["erlang", "python", "perl"].contains(&probe.fields[0]);
    name == Some(probe.fields[3]) && (is_built_in || provider == probe.fields[0])
}

impl Typos {
    /// Notes a probe, and says what is wrong if it is now certain.
    pub fn check(
        &mut self,
        program: &Program,
        probe: &ProbeInfo,
        shape: &Shape,
        descriptions: &[usize],
    ) -> Result<(), String> {
        for &place in descriptions {
            let Some(description) = program.descriptions.get(place).filter(|its| shape.runs(its.clause))
            else {
                continue;
            };
            let (number, clause) = (description.clause, &program.clauses[description.clause]);
            let names =
                clause.named_arguments.iter().map(|name| (*name, program.argument_names[*name].as_str()));
            self.found.extend(
                names
                    .clone()
                    .filter(|(_, name)| probe.arguments.contains(name))
                    .map(|(name, _)| (number, name)),
            );
            let Some((_, name)) = names.clone().find(|(name, _)| !self.found.contains(&(number, *name)))
            else {
                continue;
            };
            self.known.extend(is_of_one_shape(&description.text, probe).then_some(place));
            let mut its = program.descriptions.iter().enumerate().filter(|(_, its)| its.clause == number);
            if its.all(|(place, _)| self.known.contains(&place)) {
                let others = match probe.fields {
                    ["python", .., "function-entry"] => format!("the function's own is args.args.{name}"),
                    _ if probe.arguments.is_empty() => "it has no arguments".into(),
                    _ => format!("it has {}", probe.arguments.join(", ")),
                };
                let (place, hint) = (
                    clause.spans[0].place(&program.sources),
                    suggest(name, probe.arguments.iter().copied(), &others),
                );
                return Err(format!("{place}: {} has no args.{name}; {hint}", probe.fields[3]));
            }
        }
        Ok(())
    }
}
