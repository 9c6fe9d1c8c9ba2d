//! Whether the command has its own parts.

use super::Finding;
use anyhow::Result;
use anyhow::ensure;
use tracetap_client::parts;
use tracetap_client::request;
use tracetap_core::backend::loader::Backend;

/// Those that the commands themselves put in pipelines, and that the manual takes for granted.
const STOCK: [&str; 10] =
    ["calls", "counter", "file", "forwarder", "print", "process", "redact", "sampler", "script", "tail"];

pub fn examine() -> Vec<Finding> {
    let folder = parts::python().and(parts::perl()).and(parts::folder());
    let mut findings =
        vec![Finding::of("parts", folder.map(|it| format!("its parts are in {}", it.display())))];
    if let Ok(search) = request::backend_path() {
        let mut names = Vec::new();
        for (name, _, backend) in Backend::all(&search) {
            match backend {
                Ok(_) => names.push(name),
                Err(why) => findings.push(Finding::of("backends", Err(why.into()))),
            }
        }
        findings.push(Finding::of("backends", has_stock(&names)));
    }
    findings
}

fn has_stock(names: &[String]) -> Result<String> {
    let missing: Vec<_> = STOCK.into_iter().filter(|stock| names.iter().all(|name| name != stock)).collect();
    ensure!(missing.is_empty(), "it lacks the stock backends {}; install tracetap again", missing.join(", "));
    Ok(format!("its backends load: {}", names.join(", ")))
}
