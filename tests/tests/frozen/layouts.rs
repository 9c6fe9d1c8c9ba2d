//! Today's headers, beside the first release's.

use crate::{compile, frozen};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use tracetap_tests::{Scratch, root};

/// `tracetap_backend.h` and `tracetap.h`.
struct Headers {
    folders: [PathBuf; 2],
    /// With no comments, and one space between words.
    code: String,
}

impl Headers {
    fn read(folders: [PathBuf; 2]) -> Self {
        let files = folders.iter().zip(["tracetap_backend.h", "tracetap.h"]);
        let text: String =
            files.map(|(folder, name)| fs::read_to_string(folder.join(name)).unwrap()).collect();
        let words = text.lines().flat_map(|line| line.split("//").next().unwrap().split_whitespace());
        Self { folders, code: words.collect::<Vec<_>>().join(" ") }
    }

    fn first() -> Self {
        Self::read([frozen("include"), frozen("include")])
    }

    fn today() -> Self {
        Self::read(["abi/include", "hosts/c/include"].map(|folder| root().join(folder)))
    }

    /// The declarations of each struct's members.
    fn structs(&self) -> BTreeMap<&str, Vec<&str>> {
        let definitions = self.code.split("typedef struct ").filter_map(|rest| rest.split_once(" { "));
        let definitions = definitions.filter(|(name, _)| !name.contains(' '));
        definitions
            .map(|(name, rest)| (name, rest.split_once("; }").unwrap().0.split("; ").collect()))
            .collect()
    }

    fn constants(&self) -> impl Iterator<Item = &str> {
        let names = self.code.split("#define ").skip(1).map(|rest| rest.split(' ').next().unwrap());
        names.filter(|name| !name.contains('('))
    }

    /// Each constant's value, each struct's size, and each member's offset and size, as the compiler has them.
    fn layout(&self) -> BTreeMap<String, Vec<i64>> {
        let mut listed: Vec<_> = self.constants().map(|name| format!("CONSTANT({name})")).collect();
        for (name, members) in self.structs() {
            listed.push(format!("STRUCT({name})"));
            listed.extend(members.into_iter().map(|member| format!("MEMBER({name}, {})", name_of(member))));
        }
        let (scratch, [one, other]) =
            (Scratch::default(), self.folders.each_ref().map(|it| it.to_str().unwrap()));
        scratch.write("listed.h", listed.join("\n"));
        compile(&scratch, "layout.c", &["-I", ".", "-I", one, "-I", other]);
        let fact = |line: &str| {
            let (name, numbers) = line.split_once(' ').unwrap();
            (name.into(), numbers.split(' ').map(|number| number.parse().unwrap()).collect())
        };
        scratch.shell("./a.out").ok().stdout.lines().map(fact).collect()
    }
}

fn name_of(member: &str) -> &str {
    let function = member.split_once("(*").and_then(|(_, rest)| rest.split(')').next());
    function.or(member.rsplit([' ', '*']).next()).unwrap()
}

fn may_grow(members: &[&str]) -> bool {
    members[0] == "uint32_t size"
}

#[test]
fn every_member_keeps_its_declaration_and_only_a_sized_struct_gains_more() {
    let (first, today) = (Headers::first(), Headers::today());
    let (first, today) = (first.structs(), today.structs());
    assert_eq!(first.len(), 28);
    for (name, members) in first {
        let kept = if may_grow(&members) { &today[name][..members.len()] } else { &today[name] };
        assert_eq!(kept, members, "{name}");
    }
}

#[test]
fn sizes_offsets_and_constants_stay_and_no_sized_struct_ends_in_padding() {
    let (first, today) = (Headers::first(), Headers::today());
    let (structs, layout) = (today.structs(), today.layout());
    for (name, numbers) in first.layout() {
        if structs.get(&*name).is_some_and(|members| may_grow(members)) {
            assert!(layout[&name] >= numbers, "{name} has shrunk");
        } else {
            assert_eq!(layout[&name], numbers, "{name}");
        }
    }
    for (name, members) in structs.into_iter().filter(|(_, members)| may_grow(members)) {
        let end: i64 = layout[&format!("{name}.{}", name_of(members.last().unwrap()))].iter().sum();
        assert_eq!(layout[name], [end], "the size of {name} could not tell of its next member");
    }
}
