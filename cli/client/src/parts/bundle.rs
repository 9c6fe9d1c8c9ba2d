//! The parts that a command from `cargo install` carries inside it, and their unpacking.
//!
//! Traced programs load them by path. So everyone may read them, since root traces other users' programs;
//! and nobody else may be able to replace them, or any folder above them.

use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use include_dir::Dir;
use include_dir::DirEntry;
use include_dir::include_dir;
use rustix::fs::StatVfsMountFlags;
use rustix::fs::statvfs;
use rustix::process::getegid;
use rustix::process::geteuid;
use std::env;
use std::fs;
use std::fs::DirBuilder;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;
use std::time::SystemTime;

/// Empty in a checkout.
static BUNDLE: Dir = include_dir!("$OUT_DIR/lib");
/// Tells one bundle from another, so that no file that a program has loaded ever changes.
const NAME: Option<&str> = option_env!("TRACETAP_BUNDLE_NAME");

/// How long another version's parts stay after their last use.
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// The folder of the parts, made whole; `None` if this command carries none.
pub fn folder() -> Option<Result<PathBuf>> {
    let advice = "cannot unpack tracetap's hosts and backends (XDG_CACHE_HOME chooses another place)";
    NAME.map(|name| cache().and_then(|cache| unpack(&BUNDLE, name, &cache)).context(advice))
}

fn cache() -> Result<PathBuf> {
    match env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|chosen| chosen.is_absolute()) {
        Some(chosen) => Ok(chosen),
        // Other users cannot enter root's home.
        None if geteuid().is_root() => Ok("/var/cache".into()),
        None => Ok(env::home_dir().context("this user has no home")?.join(".cache")),
    }
}

fn unpack(bundle: &Dir, name: &str, cache: &Path) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o755).create(cache);
    let mut folder = made.and_then(|()| cache.canonicalize()).with_context(|| cannot_make(cache))?;
    folder.ancestors().try_for_each(|above| check_guarded(above, true))?;
    ensure!(
        !statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
        "{} is mounted noexec",
        folder.display()
    );
    for step in ["tracetap", "parts", name] {
        folder.push(step);
        make_folder(&folder)?;
    }
    fill(bundle, &folder)?;
    let _ = prune(&folder);
    Ok(folder)
}

/// Marks a bundle's folder as used, and removes the others that no command has used for long.
fn prune(folder: &Path) -> Result<()> {
    fs::File::open(folder)?.set_modified(SystemTime::now())?;
    for other in fs::read_dir(folder.with_file_name(""))? {
        let other = other?.path();
        if other.symlink_metadata()?.modified()?.elapsed().is_ok_and(|unused| unused > KEPT)
            && !is_loaded(&other)?
        {
            fs::remove_dir_all(other)?;
        }
    }
    Ok(())
}

/// A program that is still traced starts its children with these parts.
fn is_loaded(folder: &Path) -> Result<bool> {
    let has_it = |maps: Vec<u8>| String::from_utf8_lossy(&maps).contains(&*folder.to_string_lossy());
    Ok(fs::read_dir("/proc")?
        .flatten()
        .any(|process| fs::read(process.path().join("maps")).is_ok_and(has_it)))
}

/// Writes what is not there: a cache may be cleaned file by file, and another command may be unpacking too.
fn fill(bundle: &Dir, folder: &Path) -> Result<()> {
    for entry in bundle.entries() {
        let path = folder.join(entry.path());
        match entry {
            DirEntry::Dir(inner) => make_folder(&path).and_then(|()| fill(inner, folder))?,
            DirEntry::File(file)
                if path.metadata().is_ok_and(|it| it.len() == file.contents().len() as u64) => {}
            DirEntry::File(file) => write(&path, file.contents()).with_context(|| cannot_make(&path))?,
        }
    }
    Ok(())
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}

fn make_folder(path: &Path) -> Result<()> {
    match DirBuilder::new().mode(0o755).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => check_guarded(path, false),
        // Whatever the umask is.
        made => made
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
            .with_context(|| cannot_make(path)),
    }
}

/// In a folder that is sticky, as `/tmp` is, others can add files and cannot replace ours.
fn check_guarded(path: &Path, may_be_sticky: bool) -> Result<()> {
    let (found, user, group) = (path.symlink_metadata()?, geteuid().as_raw(), getegid().as_raw());
    ensure!(found.is_dir(), "{} is a link or a file, and not a folder", path.display());
    ensure!([0, user].contains(&found.uid()), "{} belongs to another user", path.display());
    // Many systems give each user a group of their own, with their number, and let it write.
    let strangers = if found.gid() == group && group == user { 0o002 } else { 0o022 };
    ensure!(
        found.mode() & strangers == 0 || may_be_sticky && found.mode() & 0o1000 != 0,
        "other users can write to {}; chmod go-w would stop that",
        path.display()
    );
    Ok(())
}

fn cannot_make(path: &Path) -> String {
    format!("cannot make {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;
    use include_dir::File;
    use std::os::unix::fs::{chown, symlink};

    const HOST: DirEntry = DirEntry::File(File::new("perl/host.so", b"code"));
    static SMALL: Dir = Dir::new("", &[DirEntry::Dir(Dir::new("perl", &[HOST]))]);

    #[test]
    fn what_is_lost_or_cut_short_is_written_again_and_the_rest_is_left() {
        let cache = tempfile::tempdir().unwrap();
        let again = || unpack(&SMALL, "1", cache.path()).unwrap().join("perl/host.so");
        let host = again();
        let first = host.metadata().unwrap();
        assert_eq!((first.mode() & 0o777, again().metadata().unwrap().ino()), (0o644, first.ino()));
        fs::write(&host, "").unwrap();
        assert_eq!(fs::read(again()).unwrap(), b"code");
        fs::remove_dir_all(host.with_file_name("")).unwrap();
        assert_eq!(fs::read(again()).unwrap(), b"code");
    }

    #[test]
    fn another_version_is_removed_once_it_has_long_been_unused() {
        let cache = tempfile::tempdir().unwrap();
        let folders = ["old", "recent", "own"].map(|name| unpack(&SMALL, name, cache.path()).unwrap());
        for stale in [&folders[0], &folders[2]] {
            fs::File::open(stale).unwrap().set_modified(SystemTime::now() - 2 * KEPT).unwrap();
        }
        unpack(&SMALL, "own", cache.path()).unwrap();
        assert_eq!(folders.map(|folder| folder.exists()), [false, true, true]);
    }

    #[test]
    fn a_place_where_another_user_could_swap_the_parts_is_refused() {
        let refusal = |name: &str, spoil: &dyn Fn(&Path)| {
            let top = tempfile::tempdir().unwrap();
            unpack(&SMALL, "1", &top.path().join("cache")).unwrap();
            spoil(&top.path().join(name));
            unpack(&SMALL, "1", &top.path().join("cache"))
                .err()
                .map(|why| why.to_string())
                .unwrap_or_default()
        };
        let mode = |mode| move |path: &Path| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        for name in ["", "cache", "cache/tracetap", "cache/tracetap/parts/1/perl"] {
            assert!(refusal(name, &mode(0o757)).contains("other users can write"), "{name}");
            assert!(refusal(name, &|path| chown(path, Some(65534), None).unwrap()).contains("another user"));
            let share = |path: &Path| chown(path, None, Some(65534)).map(|()| mode(0o775)(path)).unwrap();
            assert!(refusal(name, &share).contains("other users can write"), "{name}");
        }
        assert_eq!(refusal("cache", &mode(0o1777)), "");
        assert!(refusal("cache/tracetap/parts/1", &mode(0o1777)).contains("other users can write"));
        let link = |path: &Path| fs::remove_dir_all(path).and_then(|()| symlink(".", path)).unwrap();
        assert!(refusal("cache/tracetap", &link).contains("is a link"));
    }
}
