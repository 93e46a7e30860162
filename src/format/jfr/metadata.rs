//! The types of a chunk. Ids and fields differ between writers, so everything is found by name.

use std::borrow::Cow;

use super::reader::{Primitive, Reader, Text};
use crate::model::Map;

/// The tree of elements is five levels deep.
const DEEPEST_ELEMENT: usize = 16;
/// The JDK's widest events have some twenty.
const MOST_FIELDS: usize = 1024;

pub struct Type {
    pub id: u64,
    pub name: String,
    pub primitive: Option<Primitive>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    pub type_id: u64,
    pub is_array: bool,
    /// Whether it holds the key of a constant, and not the value.
    pub is_constant: bool,
    /// How it is stored, unless it is a structure.
    pub primitive: Option<Primitive>,
}

struct Element<'s> {
    name: &'s str,
    attributes: Vec<(&'s str, &'s str)>,
    children: Vec<Element<'s>>,
}

impl<'s> Element<'s> {
    fn read(reader: &mut Reader<'_>, strings: &'s [Cow<'_, str>], depth: usize) -> Option<Self> {
        let string = |reader: &mut Reader<'_>| Some(&**strings.get(usize::try_from(reader.number()?).ok()?)?);
        let (name, depth) = (string(reader)?, depth.checked_sub(1)?);
        let attributes = (0..reader.number()?).map(|_| string(reader).zip(string(reader))).collect::<Option<_>>()?;
        let children = (0..reader.number()?).map(|_| Self::read(reader, strings, depth)).collect::<Option<_>>()?;
        Some(Self { name, attributes, children })
    }

    fn attribute(&self, name: &str) -> Option<&'s str> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
    }

    fn named(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn short_name(&self) -> Option<String> {
        self.attribute("name").map(|name| name[..name.floor_char_boundary(256)].to_owned())
    }
}

/// Reads the body of a metadata record.
pub fn types(mut body: Reader<'_>) -> Option<Map<u64, Type>> {
    let (_start, _duration, _id) = (body.number()?, body.number()?, body.number()?);
    let text = |text| if let Text::Inline(text) = text { text } else { Cow::default() };
    let strings: Vec<_> = (0..body.number()?).map(|_| body.text().map(text)).collect::<Option<_>>()?;
    let root = Element::read(&mut body, &strings, DEEPEST_ELEMENT)?;
    let classes = || root.named("metadata").flat_map(|metadata| metadata.named("class"));
    let id = |element: &Element<'_>, attribute: &str| element.attribute(attribute)?.parse::<u64>().ok();
    let primitives: Map<_, _> =
        classes().filter_map(|class| id(class, "id").zip(primitive(class.attribute("name")?))).collect();
    let field = |field: &Element<'_>| {
        let (type_id, is_constant) = (id(field, "class")?, field.attribute("constantPool") == Some("true"));
        Some(Field {
            name: field.short_name()?,
            is_array: field.attribute("dimension") == Some("1"),
            primitive: if is_constant { Some(Primitive::Number) } else { primitives.get(&type_id).copied() },
            type_id,
            is_constant,
        })
    };
    let kind = |class: &Element<'_>| {
        let (id, name) = (id(class, "id")?, class.short_name()?);
        let fields =
            class.named("field").map(field).collect::<Option<Vec<_>>>().filter(|all| all.len() <= MOST_FIELDS)?;
        Some((id, Type { id, name, primitive: primitives.get(&id).copied(), fields }))
    };
    classes().map(kind).collect()
}

fn primitive(name: &str) -> Option<Primitive> {
    Some(match name {
        "boolean" | "byte" => Primitive::Bytes(1),
        "float" => Primitive::Bytes(4),
        "double" => Primitive::Bytes(8),
        "char" | "short" | "int" | "long" => Primitive::Number,
        "java.lang.String" => Primitive::Text,
        _ => return None,
    })
}
