//! A hidden folder in which an export is made. What is in it gets its real name only once all of it
//! is whole, and never in the place of something else.

use anyhow::{Result, ensure};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::{TempDir, TempPath};

pub(super) struct Staging {
    hidden: TempDir,
    /// In `hidden`: the file to be, or the folder.
    draft: PathBuf,
    target: PathBuf,
}

impl Staging {
    /// For one file, which is to be made at [`Staging::draft`].
    pub(super) fn file(target: &Path) -> Result<Self> {
        let name = target.file_name().map(OsStrExt::as_bytes);
        ensure!(
            name.is_some_and(|name| target.as_os_str().as_bytes().ends_with(name)),
            "this format is one file: end -o with a name for it"
        );
        Self::beside(target)
    }

    /// For a folder of files. The target may exist, and may hold files of other names.
    pub(super) fn folder(target: &Path) -> Result<Self> {
        // Without a last `/.`, which a folder that is yet to be made cannot be renamed to.
        let target = target.components().as_path();
        let staging =
            if target.is_dir() { Self::within(target, target) } else { Self::beside(target) }?;
        fs::create_dir(&staging.draft)?;
        Ok(staging)
    }

    /// For files whose names are to begin with `prefix` and `_`.
    pub(super) fn prefixed(prefix: &Path) -> Result<Self> {
        let example = std::path::absolute(with_prefix(prefix, "".as_ref()))?;
        let parent = example.parent().unwrap_or(&example);
        fs::create_dir_all(parent)?;
        let mut staging = Self::within(parent, parent)?;
        // Nothing is in the way there, so every name can be reserved.
        staging.target = staging.hidden.path().join("unused");
        fs::create_dir(&staging.draft)?;
        Ok(staging)
    }

    /// In the nearest folder that exists, so that a failure leaves no new one.
    fn beside(target: &Path) -> Result<Self> {
        refuse_existing(target)?;
        let parent = target.ancestors().skip(1).find(|folder| folder.exists());
        Self::within(parent.unwrap_or(".".as_ref()), target)
    }

    fn within(parent: &Path, target: &Path) -> Result<Self> {
        let hidden = tempfile::Builder::new().prefix(".ringtrace-export-").tempdir_in(parent)?;
        Ok(Self { draft: hidden.path().join("draft"), hidden, target: target.into() })
    }

    pub(super) fn draft(&self) -> &Path {
        &self.draft
    }

    /// Where the folder's file `name` is to be made. It fails now if publishing that would.
    pub(super) fn reserve(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        refuse_existing(&self.target.join(&name))?;
        let path = self.draft.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.draft))?;
        Ok(path)
    }

    /// Whatever has one of the names first gets a numbered one, such as `NAME.~1~`. Returns the new
    /// files and those backups.
    pub(super) fn publish_prefixed(self, prefix: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        sync(&self.draft)?;
        let names = fs::read_dir(&self.draft)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        let (mut made, mut backups) = (Vec::new(), Vec::new());
        for name in names {
            let target = with_prefix(prefix, &name);
            // Another rank may be writing the same name.
            while let Err(error) = rename_to_new(&self.draft.join(&name), &target) {
                ensure!(error.kind() == io::ErrorKind::AlreadyExists, error);
                backups.extend(back_up(&target)?);
            }
            made.push(target);
        }
        Ok((made, backups))
    }

    pub(super) fn publish(self) -> Result<()> {
        let mut made = Vec::new();
        let missing = self.target.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        let missing: Vec<_> = missing.take_while(|folder| !folder.exists()).collect();
        sync(&self.draft)?;
        let moved = match missing.iter().try_for_each(fs::create_dir_all) {
            Ok(()) => move_in(&self.draft, &self.target, &mut made),
            Err(error) => Err(error.into()),
        };
        if moved.is_err() {
            for path in made {
                drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)));
            }
            missing.iter().for_each(|folder| drop(fs::remove_dir(folder)));
        }
        drop(self.hidden);
        moved
    }
}

fn with_prefix(prefix: &Path, name: &OsStr) -> PathBuf {
    [prefix.as_os_str(), name].join(OsStr::new("_")).into()
}

fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        // A rename replaces only an empty folder.
        fs::create_dir(to)?;
        return fs::rename(from, to);
    }
    TempPath::try_from_path(from)?.persist_noclobber(to).map_err(|mut failure| {
        failure.path.disable_cleanup(true);
        failure.error
    })
}

/// `None` if someone else has just moved it.
fn back_up(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut number = 0u64;
    loop {
        number += 1;
        let mut backup = path.as_os_str().to_owned();
        backup.push(format!(".~{number}~"));
        match rename_to_new(path, backup.as_ref()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            renamed => return renamed.map(|()| Some(backup.into())),
        }
    }
}

fn refuse_existing(path: &Path) -> Result<()> {
    let shown = path.display();
    ensure!(path.symlink_metadata().is_err(), "{shown} exists: delete it, or choose another -o");
    Ok(())
}

/// Network file systems report a full disk only now.
fn sync(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| sync(&entry?.path()));
    }
    fs::File::open(path)?.sync_data()
}

/// Moves `from` to `to`, merging folders, and lists what is new there in `made`.
fn move_in(from: &Path, to: &Path, made: &mut Vec<PathBuf>) -> Result<()> {
    if from.is_dir() && to.is_dir() {
        let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        return names.iter().try_for_each(|name| move_in(&from.join(name), &to.join(name), made));
    }
    refuse_existing(to)?;
    if !from.is_dir() {
        TempPath::try_from_path(from)?.persist_noclobber(to)?;
    } else if let Err(error) = fs::rename(from, to) {
        // Another export into the same data set may just have made it.
        return if to.is_dir() { move_in(from, to, made) } else { Err(error.into()) };
    }
    made.push(to.into());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folders_path_may_end_like_one() {
        for path in ["new/", "new/."] {
            let parent = TempDir::new().unwrap();
            let target = parent.path().join(path);
            assert!(Staging::file(&target).is_err_and(|it| it.to_string().contains("one file")));
            Staging::folder(&target).unwrap().publish().unwrap();
            assert!(target.is_dir());
        }
    }

    #[test]
    fn a_file_that_appears_meanwhile_is_kept_and_nothing_is_added() {
        let target = TempDir::new().unwrap();
        let staging = Staging::folder(target.path()).unwrap();
        for name in ["a", "b/c", "m", "y/z", "z"] {
            fs::write(staging.reserve(name).unwrap(), "ours").unwrap();
        }
        fs::write(target.path().join("m"), "theirs").unwrap();
        assert!(staging.publish().unwrap_err().to_string().contains("m exists"));
        assert_eq!(fs::read_to_string(target.path().join("m")).unwrap(), "theirs");
        assert_eq!(fs::read_dir(&target).unwrap().count(), 1);
    }
}
