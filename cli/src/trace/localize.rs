//! Files in a pipeline are where the user stands, and a running target may not see them. So the stock
//! backends that name files are told otherwise, before the pipeline goes there.

use super::read_script;
use crate::arguments::Target;
use crate::output::say;
use anyhow::{Context, Result, bail};
use std::path::Path;
use tracetap_core::pipeline::{Pipeline, StageText, quote};

pub fn for_running_targets(text: &str, target: &Target, is_background: bool) -> Result<String> {
    let is_alone = !target.cluster && target.pids.len() + target.nodes.len() + target.commands.len() == 1;
    let mark = if target.pids.is_empty() && target.commands.is_empty() { "{node}" } else { "{pid}" };
    rewrite(text, |stage| {
        localize(stage, is_background)?;
        if !is_alone && let Some(path) = mark_path(stage, mark) {
            say(format_args!("each target writes a file of its own, {path}"));
        }
        Ok(())
    })
}

/// For the programs that a command starts after its first.
pub fn for_later_program(text: &str) -> Result<String> {
    rewrite(text, |stage| {
        mark_path(stage, "{pid}");
        Ok(())
    })
}

/// Makes `a.tap` into `a-MARK.tap`, unless it varies already or is a pipe or device.
fn mark_path<'a>(stage: &'a mut StageText, mark: &str) -> Option<&'a str> {
    let (_, path) =
        stage.options.iter_mut().find(|(name, _)| name == "path").filter(|_| stage.backend == "file")?;
    let is_special = Path::new(path).metadata().is_ok_and(|found| !found.is_file());
    if is_special || path.contains("{node}") || path.contains("{pid}") {
        return None;
    }
    let end = Path::new(path).extension().and(path.rfind('.')).unwrap_or(path.len());
    path.insert_str(end, &format!("-{mark}"));
    Some(path)
}

fn rewrite(text: &str, change: impl Fn(&mut StageText) -> Result<()>) -> Result<String> {
    // A mistake is for the caller to find and report.
    let Ok(Pipeline { stages, .. }) = Pipeline::parse(text) else { return Ok(text.into()) };
    let mut changed = stages.clone();
    changed.iter_mut().try_for_each(change)?;
    if changed == stages {
        return Ok(text.into());
    }
    let is_first_bar = |end: &usize| {
        Pipeline::parse(&format!("{}| x", &text[..*end])).is_ok_and(|so_far| so_far.stages.len() == 1)
    };
    let probes = &text[..text.match_indices('|').map(|(end, _)| end).find(is_first_bar).unwrap_or(0)];
    let words = changed.iter().flat_map(|stage| {
        let options = stage.options.iter().map(|(name, value)| format!("{name}={}", word(value)));
        ["|".into(), word(&stage.backend)].into_iter().chain(options)
    });
    Ok(probes.to_string() + &words.collect::<Vec<_>>().join(" "))
}

fn word(text: &str) -> String {
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "./_-,{}".contains(character));
    if is_plain { text.into() } else { quote(text) }
}

fn localize(stage: &mut StageText, is_background: bool) -> Result<()> {
    let place = stage.options.iter().find(|(name, _)| name == "on").map(|(_, place)| place.as_str());
    match (stage.backend.as_str(), place) {
        ("file", None | Some("client")) if is_background => {
            bail!("file: in the background there is no client to write it; add on=node")
        }
        ("file", None) => stage.options.push(("on".into(), "client".into())),
        ("script", _) => {
            for (name, value) in std::mem::take(&mut stage.options) {
                if name == "file" {
                    let text =
                        read_script(Path::new(&value)).with_context(|| format!("cannot read {value}"))?;
                    stage.options.extend([("name".into(), value), ("text".into(), text)]);
                } else {
                    stage.options.push((name, value));
                }
            }
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_and_quotes_survive() {
        let text = r#"a:b:c\|d:e match="[x|y]" | sampler every=2 | file path='a |"b.tap'"#;
        let expected = r#"a:b:c\|d:e match="[x|y]" | sampler every=2 | file path="a |\"b-{pid}.tap""#;
        assert_eq!(for_later_program(text).unwrap(), expected);
    }
}
