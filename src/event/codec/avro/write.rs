//! Writes JSON as the values are read, so that a record takes no memory but its JSON's.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde_avro_fast::schema::{RegularType, SchemaKey, SchemaMut, SchemaNode};

use super::logical;
use crate::event::codec::output::Output;

/// Writes one value, which has the type of `node`.
pub(super) struct Writer<'a> {
    pub nodes: &'a SchemaMut,
    pub node: &'a SchemaNode,
    pub out: &'a mut Output,
}

impl Writer<'_> {
    fn inner(&mut self, key: SchemaKey) -> Writer<'_> {
        Writer {
            nodes: self.nodes,
            node: &self.nodes[key],
            out: self.out,
        }
    }
}

/// An array's element. Only once there is one may the comma before it be written.
struct Element<'a>(Writer<'a>);

impl<'de> DeserializeSeed<'de> for Element<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        self.0.out.separate();
        self.0.deserialize(reader)
    }
}

/// Gives the text of a name to a function.
struct Name<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for Name<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<T, D::Error> {
        reader.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Name<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<T, E> {
        Ok(self.0(name))
    }
}

/// What the crate calls a union's branch.
fn branch_name(branch: &RegularType) -> &str {
    match branch {
        RegularType::Null => "Null",
        RegularType::Boolean => "Boolean",
        RegularType::Int => "Int",
        RegularType::Long => "Long",
        RegularType::Float => "Float",
        RegularType::Double => "Double",
        RegularType::Bytes => "Bytes",
        RegularType::String => "String",
        RegularType::Array(_) => "Array",
        RegularType::Map(_) => "Map",
        RegularType::Union(_) => "Union",
        RegularType::Record(record) => record.name.fully_qualified_name(),
        RegularType::Enum(symbols) => symbols.name.fully_qualified_name(),
        RegularType::Fixed(fixed) => fixed.name.fully_qualified_name(),
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        self.out.check_size().map_err(Error::custom)?;
        match self.node.type_ {
            // Only as an enum does it tell which branch it has.
            RegularType::Union(_) => reader.deserialize_enum("", &[], self),
            _ => reader.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the schema describes")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.out.raw("null");
        Ok(())
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.out.value(flag);
        Ok(())
    }

    fn visit_i64<E: Error>(self, integer: i64) -> Result<(), E> {
        logical::write_integer(integer, self.node.logical_type.as_ref(), self.out);
        Ok(())
    }

    fn visit_f32<E: Error>(self, float: f32) -> Result<(), E> {
        self.out.float(float);
        Ok(())
    }

    fn visit_f64<E: Error>(self, float: f64) -> Result<(), E> {
        self.out.float(float);
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.out.value(text);
        Ok(())
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        logical::write_bytes(bytes, self.node.logical_type.as_ref(), self.out).map_err(Error::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let RegularType::Array(array) = &self.node.type_ else {
            return Err(Error::custom("an array stands where the schema has none"));
        };
        self.out.raw("[");
        while elements.next_element_seed(Element(self.inner(array.items)))?.is_some() {}
        self.out.raw("]");
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let node = self.node;
        let type_of = |place: usize| match &node.type_ {
            RegularType::Record(record) => record.fields.get(place).map(|field| field.type_),
            RegularType::Map(map) => Some(map.values),
            _ => None,
        };
        self.out.raw("{");
        let mut place = 0;
        while members.next_key_seed(Name(|name: &str| self.out.name(name)))?.is_some() {
            let key = type_of(place).ok_or_else(|| Error::custom("a member stands where the schema has none"))?;
            members.next_value_seed(self.inner(key))?;
            place += 1;
        }
        self.out.raw("}");
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(mut self, union: A) -> Result<(), A::Error> {
        let branches = match &self.node.type_ {
            RegularType::Union(union) => &union.variants[..],
            _ => &[],
        };
        let nodes = self.nodes;
        let find = |name: &str| branches.iter().find(|&&key| branch_name(&nodes[key].type_) == name);
        let (branch, value) = union.variant_seed(Name(find))?;
        let &branch = branch.ok_or_else(|| Error::custom("a union has no such branch"))?;
        value.newtype_variant_seed(self.inner(branch))
    }
}
