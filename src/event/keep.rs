//! The projection of a state onto the kept fields.

use serde::{Deserialize, Serialize};

use super::field::Field;
use super::json::{List, Object, Raw};
use super::refusal::Refusal;

/// Which part of a value is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Keep {
    All,
    Only(Vec<Branch>),
}

/// What is kept of one member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Branch {
    name: String,
    /// A field that leads through this branch, for messages.
    field: Field,
    keep: Keep,
}

/// What to do about a member that has nearly the name of an absent one.
#[derive(Clone, Copy, PartialEq)]
enum Twins {
    Refuse,
    Ignore,
}

impl Keep {
    /// `None` keeps everything.
    pub fn of<'a>(fields: Option<impl Iterator<Item = &'a Field>>) -> Self {
        let Some(fields) = fields else { return Self::All };
        let mut keep = Self::Only(Vec::new());
        fields.for_each(|field| keep.add(field, field.path().split('.')));
        keep
    }

    fn add<'a>(&mut self, field: &Field, mut path: impl Iterator<Item = &'a str>) {
        let Self::Only(branches) = self else { return };
        let Some(name) = path.next() else {
            *self = Self::All;
            return;
        };
        let at = branches
            .iter()
            .position(|branch| branch.name == name)
            .unwrap_or_else(|| {
                branches.push(Branch {
                    name: name.to_owned(),
                    field: field.clone(),
                    keep: Self::Only(Vec::new()),
                });
                branches.len() - 1
            });
        branches[at].keep.add(field, path);
    }

    /// What is kept of the named member, if anything is.
    pub fn member(&self, name: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Only(branches) => branches
                .iter()
                .find(|branch| branch.name == name)
                .map(|branch| &branch.keep),
        }
    }

    /// Whether all of the field is kept.
    pub fn covers(&self, field: &Field) -> bool {
        matches!(field.path().split('.').try_fold(self, Self::member), Some(Self::All))
    }

    /// Whether any part of the field is kept.
    pub fn touches(&self, field: &Field) -> bool {
        field.path().split('.').try_fold(self, Self::member).is_some()
    }

    /// The kept members of a cart that is already stored.
    pub fn project(&self, json: &str) -> String {
        let mut out = String::new();
        self.write_value(Raw(json), Twins::Ignore, &mut out)
            .expect("only twins are refused");
        out
    }

    /// Appends the kept members in their own order, on one line.
    pub(super) fn write(&self, object: &Object, out: &mut String) -> Result<(), Refusal> {
        self.write_members(object, Twins::Refuse, out)
    }

    fn write_members(&self, object: &Object, twins: Twins, out: &mut String) -> Result<(), Refusal> {
        let mut members = List::open(out, '{');
        for member in &object.0 {
            if let Some(keep) = self.member(&member.name).filter(|keep| keep.reaches(member.value)) {
                keep.write_value(member.value, twins, members.member(member.label))?;
            }
        }
        members.close('}');
        match twins {
            Twins::Refuse => self.refuse_twins(object),
            Twins::Ignore => Ok(()),
        }
    }

    /// Refuses an object that lacks a kept member, but has one with nearly its name.
    fn refuse_twins(&self, object: &Object) -> Result<(), Refusal> {
        let Self::Only(branches) = self else { return Ok(()) };
        for absent in branches.iter().filter(|branch| object.get(&branch.name).is_none()) {
            let mut dropped = object.0.iter().filter(|member| self.member(&member.name).is_none());
            dropped.try_for_each(|member| member.refuse_if_twin(&absent.field, &absent.name))?;
        }
        Ok(())
    }

    /// A path that goes on past a string or a number names no part of it.
    fn reaches(&self, value: Raw) -> bool {
        matches!(self, Self::All) || value.is_nested() || value.is_null()
    }

    fn write_value(&self, value: Raw, twins: Twins, out: &mut String) -> Result<(), Refusal> {
        if matches!(self, Self::All) || value.is_null() {
            value.write(out);
        } else if let Some(object) = value.object() {
            self.write_members(&object, twins, out)?;
        } else {
            let mut elements = List::open(out, '[');
            for element in value
                .array()
                .into_iter()
                .flatten()
                .filter(|&element| self.reaches(element))
            {
                self.write_value(element, twins, elements.element())?;
            }
            elements.close(']');
        }
        Ok(())
    }
}
