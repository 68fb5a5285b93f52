//! Stands in for `namespaces` on systems other than Linux.

use std::io;
use std::path::{Path, PathBuf};

use super::view::Mount;

#[derive(Debug)]
pub struct Namespaces {
    pub shortfalls: Vec<(PathBuf, io::Error)>,
}

impl Namespaces {
    pub fn new(_: &[Mount], _: &[Mount], _: &[PathBuf], _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn try_entering(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn listen(&self) -> io::Result<std::net::TcpListener> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
