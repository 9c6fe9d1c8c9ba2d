//! What the pages point to is there, and what is there has its place in them.

use crate::page::Page;
use serde_json::Value;
use tracetap_tests::{Scratch, root};

fn assert_none(what: &str, faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{what}:\n{}", faults.join("\n"));
}

/// Tells whether the source has a function of a name.
fn functions() -> impl Fn(&str) -> bool {
    let search = r"grep -rhoE --include='*.'{rs,erl,py} --exclude-dir=target '(^|fn |def )\w+\('";
    let defined = Scratch::default().shell(&format!("{search} '{}'", root().display())).ok().stdout;
    move |name| defined.lines().any(|line| line.rsplit(' ').next() == Some(&format!("{name}(")))
}

pub fn every_link_leads_somewhere() {
    let resolves = |page: &Page, link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let from = root().join(&page.path);
        let path = if file.is_empty() { from } else { from.with_file_name(file) };
        path.exists() && (anchor.is_empty() || Page::read(path).anchors().any(|it| it == anchor))
    };
    let pages = Page::all();
    let links = pages.iter().flat_map(|page| page.links().map(move |link| (page, link)));
    let broken = links.filter(|(page, link)| !link.starts_with("https://") && !resolves(page, link));
    assert_none("broken links", broken.map(|(page, link)| format!("{}: {link}", page.path.display())));
}

pub fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    let paths = Page::all().into_iter().map(|page| page.path).filter(|path| path.iter().count() == 2);
    let names = paths.map(|path| path.display().to_string());
    assert_none("unlisted pages", names.filter(|name| !readme.links().any(|link| link == name)));
}

pub fn a_block_that_its_page_does_not_run_names_the_test_that_does() {
    let (pages, is_defined) = (Page::all(), functions());
    let is_run = |line: &str| {
        line.strip_prefix("<!-- run by ").and_then(|rest| rest.strip_suffix(" -->")).is_some_and(&is_defined)
    };
    let blocks = pages.iter().flat_map(|page| page.blocks().into_iter().map(move |block| (page, block)));
    let unrun = blocks
        .filter(|(_, block)| ["sh", "bash", "shell"].contains(&block.kind) && !is_run(block.line_before));
    assert_none(
        "make these `console` blocks, or put `<!-- run by NAME_OF_A_TEST -->` on the line before",
        unrun.map(|(page, block)| format!("{}: {}", page.path.display(), block.body)),
    );
}

pub fn each_test_that_the_page_on_safety_names_is_there() {
    let (page, is_defined) = (Page::read("docs/safety.md"), functions());
    let is_a_test = |word: &&str| word.matches('_').count() > 2 && !word.contains(' ');
    let names: Vec<_> = page.text.split('`').skip(1).step_by(2).filter(is_a_test).collect();
    assert!(names.len() > 40);
    assert_none("no such tests", names.into_iter().filter(|name| !is_defined(name)).map(String::from));
}

/// A backend's row in the first table of `backends.md` links to where its options are.
pub fn every_option_of_a_stock_backend_is_described() {
    let index = Page::read("docs/backends.md").text;
    let listed = Scratch::default().tracetap(&["backend", "list", "--json"]).ok().stdout;
    let backends = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let stock: Vec<_> =
        backends.filter(|it| it["path"].as_str().unwrap().contains("/libtracetap_")).collect();
    assert!(stock.len() >= 10, "{listed}");
    for backend in stock {
        let name = backend["name"].as_str().unwrap();
        let row = index.lines().find(|line| line.starts_with(&format!("| [`{name}`]")));
        let row = Page { path: "".into(), text: row.unwrap_or_else(|| panic!("{name} has no row")).into() };
        let files = row.links().filter_map(|link| link.split('#').next());
        let files = files.map(|file| if file.is_empty() { "backends.md" } else { file });
        let text: String = files.map(|file| Page::read(format!("docs/{file}")).text).collect();
        let options = backend["options"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        assert_none(name, options.map(|option| format!("`{option}=")).filter(|it| !text.contains(it)));
    }
}
