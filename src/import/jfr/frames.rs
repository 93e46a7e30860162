//! A JFR stack trace's frames, named as Java programmers write them.

use anyhow::Result;
use itertools::Itertools;

use crate::format::jfr::Object;
use crate::import::folded::named_module;
use crate::model::{
    DescribedFrame, Description, Ending, EventIndex, LocationIndex, Map, ProfileBuilder, StackIndex, UNKNOWN, limits,
    runtime, stable_module_name,
};

#[derive(Default)]
pub struct Frames {
    /// By the keys of the method and the frame's type, and the line.
    locations: Map<[Option<i64>; 3], LocationIndex>,
}

impl Frames {
    pub fn start_chunk(&mut self) {
        self.locations.clear();
    }

    pub fn stack(
        &mut self,
        index: EventIndex,
        event: &Object<'_>,
        builder: &mut ProfileBuilder<'_>,
    ) -> Result<StackIndex> {
        let trace = event.object("stackTrace");
        let frames = trace.and_then(|trace| trace.objects("frames")).into_iter().flatten();
        let mut location = |frame: Object<'_>| {
            let key = ["method", "type", "lineNumber"].map(|field| frame.number(field));
            *self.locations.entry(key).or_insert_with(|| location(&frame, builder))
        };
        let locations = frames.take(limits::STACK_DEPTH + 1).map(&mut location).collect_vec();
        let ending = match trace.map(|trace| trace.number("truncated")) {
            None => Ending::NotRecorded,
            Some(Some(1)) => Ending::FrameLimit,
            Some(_) => Ending::Complete,
        };
        builder.shared_stack_of(index, &locations, ending)
    }
}

/// A method that was inlined is a frame like any other, as what the JIT inlines differs from run to run.
fn location(frame: &Object<'_>, builder: &mut ProfileBuilder<'_>) -> LocationIndex {
    let method = frame.object("method");
    let text = |field: &str| method.and_then(|method| method.text(field)).unwrap_or_default();
    let class = method.and_then(|method| method.object("type")?.text("name")).unwrap_or_default();
    let (name, kind) = (text("name"), frame.text("type").unwrap_or_default());
    let descriptor = text("descriptor");
    let (module, described) = match parameters(&descriptor) {
        _ if name.is_empty() => return builder.unknown_location(),
        // async-profiler gives native code the descriptor `()L;`, and its library as the class.
        Some(parameters) if descriptor != "()L;" && !class.is_empty() => {
            let mark = match &*kind {
                "Interpreted" => "_[0]",
                "C1 compiled" => "_[1]",
                "JIT compiled" => "_[j]",
                "Inlined" => "_[i]",
                _ => "",
            };
            let name = format!("{}.{name}({parameters}){mark}", class.replace('/', "."));
            let line = frame.number("lineNumber").and_then(|line| i32::try_from(line).ok()?.try_into().ok());
            let file = runtime::java_source(&class);
            (
                "[java]".to_owned(),
                DescribedFrame { name, line, decl_file: file.clone(), file, ..DescribedFrame::default() },
            )
        }
        _ => {
            let module = match (&*kind, &*class) {
                ("Kernel", _) => "[kernel]".to_owned(),
                // A library without symbols stands in for its own functions.
                (_, "") if name.starts_with('/') => stable_module_name(&name),
                (_, "") => UNKNOWN.to_owned(),
                (_, library) => stable_module_name(library),
            };
            let name = if name.starts_with('/') { UNKNOWN } else { name.trim_end_matches("_[k]") };
            (module, DescribedFrame { name: name.to_owned(), ..DescribedFrame::default() })
        }
    };
    let module = builder.module(named_module(&module));
    builder.described_location(module, Description { frames: vec![described], ..Description::default() })
}

/// A class as the source names it, such as `java.lang.String[]`.
pub fn class_name(class: &Object<'_>) -> Option<String> {
    let name = class.text("name")?;
    let name = if name.starts_with('[') { take_type(&mut &*name)? } else { name.replace('/', ".") };
    Some(runtime::Frame::parse(&name).name.into_owned())
}

/// The parameter types of a descriptor such as `(ILjava/lang/String;)V`, without their packages.
fn parameters(descriptor: &str) -> Option<String> {
    let (mut rest, _returned) = descriptor.strip_prefix('(')?.split_once(')')?;
    let types = std::iter::from_fn(|| take_type(&mut rest));
    Some(types.map(|name| name.rsplit('.').next().unwrap_or_default().to_owned()).join(", "))
}

fn take_type(rest: &mut &str) -> Option<String> {
    let element = rest.trim_start_matches('[');
    let dimensions = rest.len() - element.len();
    let (code, after) = element.split_at_checked(1)?;
    let (name, after) = match code {
        "L" => after.split_once(';')?,
        "B" => ("byte", after),
        "C" => ("char", after),
        "D" => ("double", after),
        "F" => ("float", after),
        "I" => ("int", after),
        "J" => ("long", after),
        "S" => ("short", after),
        "Z" => ("boolean", after),
        _ => return None,
    };
    *rest = after;
    Some(name.replace('/', ".") + &"[]".repeat(dimensions))
}
