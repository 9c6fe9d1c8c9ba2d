//! Finds the functions that a description names, and gives them probes.

use crate::functions::{self, Function, Name, Sort};
use crate::hooks::c_calls;
use crate::jobs;
use crate::python::Gil;
use crate::python::layout::layout;
use crate::survey::{self, Found, Functions, Module, Names};
use tracetap_host::text::suggestion;
use tracetap_host::{Description, Discovery, Error};

/// A glob is matched beforehand against about this many functions. The others get their probes when
/// they are first called, so that attaching to a large program takes little time and memory.
pub const SURVEYED: usize = 2000;

/// How many imports are followed to where a function is defined.
const MAX_IMPORTS: usize = 8;
const NO_C_ON_3_11: &str = "functions in C have probes only from Python 3.12";

fn introduce<'n>(gil: Gil, module: &str, all: impl Iterator<Item = &'n Names>) {
    functions::introduce(
        gil,
        all.map(|([name, qualname], sort)| Function::named(gil, [module, name, qualname], *sort)),
    );
}

fn is_named(description: &Description, (names, _): &Names) -> bool {
    names.iter().any(|name| description.function.matches(name))
}

/// A class's body has probes as a function does, but they fire only as the class is made.
fn is_class(name: &str, functions: &Functions) -> bool {
    let mut members =
        functions.iter().filter_map(|([_, qualname], _)| qualname.strip_prefix(name)?.strip_prefix('.'));
    members.any(|member| !member.starts_with('<'))
}

/// Introduces what a description matches in the loaded modules, until it has looked at `most` functions.
/// The program gets the interpreter lock back after each batch of modules.
pub fn in_loaded_modules(description: &Description, most: usize) -> Result<(), Error> {
    let mut modules = jobs::ask(|gil| Ok(survey::loaded_modules(gil)))?.into_iter();
    let mut seen = 0;
    while seen < most && modules.len() > 0 {
        let description = description.clone();
        (modules, seen) = jobs::ask(move |gil| {
            let end = seen + SURVEYED;
            while seen < end
                && let Some(module) = modules.find(|module| description.module.matches(module))
            {
                let found = survey::loaded_functions(gil, &module).unwrap_or_default();
                introduce(gil, &module, found.iter().filter(|names| is_named(&description, names)));
                seen += found.len();
            }
            Ok((modules, seen))
        })?;
    }
    Ok(())
}

fn look_up(module: &str) -> Result<Module, Error> {
    let name = module.to_owned();
    jobs::ask(move |gil| Ok(Module::look_up(gil, &name)))
}

/// Where a function is defined that a module has under a name: it may have been imported, inherited or renamed.
fn origin(module: &str, name: &str) -> Result<Option<Found>, Error> {
    let (mut module, mut name) = (module.to_owned(), name.to_owned());
    for _ in 0..MAX_IMPORTS {
        let known = look_up(&module)?;
        if let Some(own) =
            known.functions().into_iter().flatten().find(|([_, qualname], _)| *qualname == name)
        {
            return Ok(Some((module, own)));
        }
        let asked = (module.clone(), name.clone());
        if let Some(found) = jobs::ask(move |gil| Ok(survey::find_loaded(gil, &asked.0, &asked.1)))? {
            return Ok(Some(found));
        }
        let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
        let Some((from, original)) = known.import_of(first) else { break };
        (module, name) = (from, original + rest);
    }
    Ok(None)
}

/// Has the calls of functions in C watched for a description.
fn in_c(description: &Description) -> Result<(), Error> {
    let description = description.clone();
    jobs::ask(move |gil| {
        c_calls::note(gil, &description);
        Ok(())
    })
}

/// A module that cannot be found may yet be loaded from anywhere, so it is refused only if it looks like
/// a typo. Libraries such as `dataclasses` make methods that are in no file, and a source file is
/// not searched for what has no name of its own, such as `<lambda>`.
pub fn in_module(module: &str, description: &Description) -> Result<Discovery, Error> {
    const WAIT: &str = "; if it will be there later, -Z waits for it";
    if (Name { module, function: "" }).is_own() {
        return Ok(Discovery::Missing(format!("'{module}' is part of tracetap, and has no probes")));
    }
    let known = look_up(module)?;
    if known.runs_as_main() {
        return Ok(Discovery::Missing(format!(
            "'{module}' is the program's script, so its module is __main__; if it will be imported too, -Z waits for it"
        )));
    }
    let Some(found) = known.functions() else {
        return Ok(match suggestion(module, known.neighbours().iter().map(String::as_str)) {
            hint if hint.is_empty() => Discovery::MayGrow,
            hint => Discovery::Missing(format!("no module '{module}'{hint} (-Z waits for it)")),
        });
    };
    if let Some(name) = description.function.literal().filter(|name| is_class(name, &found)) {
        return Ok(Discovery::Missing(format!("'{name}' is a class; '{module}:{name}.*' names its methods")));
    }
    let (mut home, mut named) = (
        module.to_owned(),
        found.iter().filter(|names| is_named(description, names)).cloned().collect::<Vec<_>>(),
    );
    if let Some(name) = description.function.literal().filter(|_| named.is_empty())
        && let Some((module, names)) = origin(module, name)?
    {
        description.also_match(&module, &names.0[1]);
        (home, named) = (module, vec![names]);
    }
    let is_in_c = match named.first() {
        Some((_, sort)) => *sort == Sort::InC,
        None => {
            module != "__main__"
                && known.may_be_in_c()
                && (!known.is_loaded() || found.is_empty() && description.function.literal().is_none())
        }
    };
    if is_in_c && layout().minor == 11 {
        return Ok(Discovery::Missing(format!(
            "'{description}' names no function in Python, and {NO_C_ON_3_11}"
        )));
    }
    jobs::ask(move |gil| {
        introduce(gil, &home, named.iter());
        Ok(())
    })?;
    Ok(match description.function.literal() {
        _ if is_in_c => in_c(description).map(|()| Discovery::MayGrow)?,
        _ if module == "__main__" && found.is_empty() => Discovery::MayGrow,
        Some(name) if !name.ends_with("__") && !name.starts_with('<') => {
            let hint = suggestion(name, found.iter().flat_map(|(names, _)| names).map(String::as_str));
            Discovery::Missing(format!(
                "no function '{name}' in {module}{}",
                if hint.is_empty() { WAIT } else { &hint }
            ))
        }
        _ => Discovery::MayGrow,
    })
}

/// Checks the names in a description of one line, whose probe is made as that is reached.
pub fn on_line(description: &Description) -> Result<Discovery, Error> {
    let Some(module) = description.module.literal() else { return Ok(Discovery::MayGrow) };
    let known = look_up(module)?;
    let is_there = known.functions().is_some_and(|all| all.iter().any(|names| is_named(description, names)));
    Ok(match is_there && !known.runs_as_main() {
        true => Discovery::MayGrow,
        false => Discovery::Missing(format!(
            "'{description}' names no function that has Python source (-Z waits for it)"
        )),
    })
}

/// Splits a dotted name into a module and what follows it. The module is the longest that there is.
fn split(dotted: &str) -> Result<(&str, &str), Error> {
    let ends = dotted.rmatch_indices('.').map(|(dot, _)| dot);
    for (module, rest) in [dotted.len()].into_iter().chain(ends).map(|end| dotted.split_at(end)) {
        let known = look_up(module)?;
        if known.functions().is_some() {
            return Ok((
                if known.runs_as_main() { "__main__" } else { module },
                rest.trim_start_matches('.'),
            ));
        }
    }
    Ok(dotted.rsplit_once('.').unwrap_or((dotted, "")))
}

/// For `tracetap calls`: the module and the function of the probes that a name stands for. That may be a module's, a
/// class's or a function's, and be written with dots alone, or with a colon after the module.
pub fn place(name: &str) -> Result<[String; 2], Error> {
    let (module, function) = name.split_once(':').map_or_else(|| split(name), Ok)?;
    let own = look_up(module)?.functions().unwrap_or_default();
    let is_own = own.iter().any(|(names, _)| names.iter().any(|name| name == function));
    let elsewhere = if is_own || function.is_empty() { None } else { origin(module, function)? };
    Ok(match elsewhere {
        _ if function.is_empty() => [module.into(), "[!<]*".into()],
        _ if is_class(function, &own) => [module.into(), format!("{function}.*")],
        Some((module, ([_, qualname], _))) => [module, qualname],
        None => [module, function].map(String::from),
    })
}
