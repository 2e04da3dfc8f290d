//! The configured namespaces, by name.

use super::Error;
use super::limits::MAX_NAMESPACES;
use crate::history::{Namespace, Window};

#[derive(Clone, Debug)]
pub struct Namespaces {
    all: Vec<Namespace>,
    longest_window: Window,
}

/// An empty name is the default namespace.
pub fn full_name(name: &str) -> &str {
    if name.is_empty() { Namespace::DEFAULT } else { name }
}

impl Namespaces {
    /// `None` unless there are 1 to [`MAX_NAMESPACES`].
    pub fn new(all: Vec<Namespace>) -> Option<Self> {
        let longest_window = all.iter().map(|namespace| namespace.window).max()?;
        (all.len() <= MAX_NAMESPACES).then_some(Self { all, longest_window })
    }

    pub fn only(namespace: Namespace) -> Self {
        Self { longest_window: namespace.window, all: vec![namespace] }
    }

    pub fn all(&self) -> &[Namespace] {
        &self.all
    }

    pub fn longest_window(&self) -> Window {
        self.longest_window
    }

    pub fn get(&self, name: &str) -> Result<&Namespace, Error> {
        self.find(name).ok_or_else(|| self.unknown(name))
    }

    pub fn find(&self, name: &str) -> Option<&Namespace> {
        self.all.iter().find(|namespace| *namespace.name == *full_name(name))
    }

    /// A retry gets the first try's answer, so `name` may be configured by now.
    pub fn unknown(&self, name: &str) -> Error {
        let others =
            self.all.iter().map(|namespace| &*namespace.name).filter(|&other| other != full_name(name));
        Error::UnknownNamespace {
            name: full_name(name).to_owned(),
            known: others.collect::<Vec<_>>().join(", "),
        }
    }

    /// Each named namespace once. No names are the default namespace.
    pub fn select(&self, names: &[&str]) -> Result<Vec<&Namespace>, Error> {
        let mut selected = Vec::with_capacity(names.len().max(1));
        for name in if names.is_empty() { &[""] } else { names } {
            let namespace = self.get(name)?;
            if !selected.contains(&namespace) {
                selected.push(namespace);
            }
        }
        Ok(selected)
    }
}
