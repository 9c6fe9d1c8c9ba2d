//! Files in a pipeline are where the user stands, and a running target may not see them. So the stock
//! backends that name files are told otherwise, before the pipeline goes there.

use crate::flags::Target;
use crate::output::say;
use crate::scripts;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::path::Path;
use tracetap_core::model::pipeline::StageText;
use tracetap_core::model::pipeline::rewrite;

pub fn for_running_targets(text: &str, target: &Target, is_background: bool) -> Result<String> {
    let mark = if target.pids.is_empty() && target.commands.is_empty() { "{node}" } else { "{pid}" };
    rewrite(text, |stage| {
        localize(stage, is_background)?;
        if target.is_several()
            && let Some(path) = mark_path(stage, mark)
        {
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

fn localize(stage: &mut StageText, is_background: bool) -> Result<()> {
    let place = stage.options.iter().find(|(name, _)| name == "on").map(|(_, place)| place.as_str());
    match (stage.backend.as_str(), place) {
        ("file", None | Some("client")) if is_background => {
            bail!("file: in the background there is no client to write it; add on=node")
        }
        ("file", None) => stage.options.push(("on".into(), "client".into())),
        ("forwarder", _) => {
            let is_file = |name: &str| ["creds", "ca", "cert", "tls-key"].contains(&name);
            for (name, value) in &mut stage.options {
                if is_file(name) && !value.contains("-----BEGIN") {
                    *value = scripts::read(Path::new(value))
                        .with_context(|| format!("forwarder: cannot read the file of {name}="))?;
                    ensure!(value.contains("-----BEGIN"), "forwarder: the file of {name}= is not in PEM");
                } else if let Some(path) = value.strip_prefix("unix://").filter(|_| name == "to") {
                    *value = format!("unix://{}", std::path::absolute(path)?.display());
                }
            }
        }
        ("script", _) => {
            for (name, value) in std::mem::take(&mut stage.options) {
                if name == "file" {
                    let text =
                        scripts::read(Path::new(&value)).with_context(|| format!("cannot read {value}"))?;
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
