//! A page of the manual, and the parts of its Markdown that the tests look at.

use std::fs;
use std::path::{Path, PathBuf};
use tracetap_tests::root;

pub struct Page {
    /// From the top of the repository.
    pub path: PathBuf,
    pub text: String,
}

/// A fenced block.
pub struct Block<'a> {
    pub line_before: &'a str,
    /// What follows the opening fence.
    pub kind: &'a str,
    pub body: &'a str,
}

fn markdown(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { markdown(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .collect()
}

impl Page {
    pub fn all() -> Vec<Self> {
        let paths = ["README.md", "CONTRIBUTING.md"].map(PathBuf::from).into_iter();
        paths.chain(markdown(&root().join("docs"))).map(Self::read).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        Self { text: fs::read_to_string(&path).unwrap(), path: path.strip_prefix(root()).unwrap().into() }
    }

    pub fn blocks(&self) -> Vec<Block<'_>> {
        let parts: Vec<_> = self.text.split("\n```").collect();
        let blocks = parts.chunks_exact(2).map(|pair| {
            let (kind, body) = pair[1].split_once('\n').unwrap();
            Block { line_before: pair[0].lines().last().unwrap_or_default(), kind, body }
        });
        blocks.collect()
    }

    /// What stands between the blocks.
    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("\n```").step_by(2)
    }

    /// The code within its sentences and tables.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose().flat_map(|prose| prose.split('`').skip(1).step_by(2))
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        let outside_code = self.prose().flat_map(|prose| prose.split('`').step_by(2));
        outside_code.flat_map(|text| text.split("](").skip(1)).filter_map(|rest| rest.split(')').next())
    }

    /// Its headings, as GitHub names them in a link.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose().flat_map(str::lines).filter(|line| line.starts_with('#')).map(|line| {
            let heading = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            heading.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
        })
    }
}
