//! Why work on files can fail.

use crate::failure::{Category, Failure};

#[derive(Debug, thiserror::Error)]
pub enum FilesError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{}", .0.message())]
    Git(#[from] git2::Error),
    #[error("{0}")]
    Other(String),
}

impl From<FilesError> for Failure {
    fn from(error: FilesError) -> Self {
        Self::new(Category::Dependency, "workspace_error", format!("cannot work with the files: {error}"))
    }
}

pub type Result<T> = std::result::Result<T, FilesError>;
