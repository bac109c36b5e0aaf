// Prints TypeScript types as JSON Schema, under the names that were asked for.
// usage: node types.cjs NODE_MODULES FILE < '["Type", "Other[]"]'
const fs = require("fs");
const path = require("path");

const [modules, name] = process.argv.slice(2);
const ts = require(path.resolve(modules, "typescript/lib/typescript.js"));
const file = path.resolve(modules, name);
const wanted = JSON.parse(fs.readFileSync(0, "utf8"));

// The types are appended to the file, so that they can name what it does not export.
const options = { strict: true, types: [], module: ts.ModuleKind.Preserve, target: ts.ScriptTarget.ES2022 };
const host = ts.createCompilerHost(options);
const aliases = wanted.map((type, index) => `\ntype Wanted${index} = ${type};`).join("");
host.readFile = (read) => ts.sys.readFile(read)?.concat(path.resolve(read) === file ? aliases : "");
const program = ts.createProgram([file], options, host);
const checker = program.getTypeChecker();

const Flags = ts.TypeFlags;
const named = {};
const pending = new Map();

function schemaOf(type) {
  if (type.flags & (Flags.Any | Flags.Unknown)) return {};
  if (type.flags & (Flags.Undefined | Flags.Never | Flags.Void)) return { anyOf: [] };
  if (type.flags & Flags.Null) return { type: "null" };
  if (type.isStringLiteral()) return { type: "string", enum: [type.value] };
  if (type.flags & Flags.BooleanLike) return { type: "boolean" };
  if (type.isUnion()) return { anyOf: type.types.map(schemaOf) };
  if (type.flags & Flags.NumberLike) return { type: "number" };
  if (type.flags & Flags.StringLike || type.symbol?.name === "Date") return { type: "string" };
  if (type.isIntersection() && type.types.some((part) => part.flags & Flags.StringLike)) return { type: "string" };
  if (!pending.has(type)) pending.set(type, pending.size);
  return { $ref: `#/${pending.get(type)}` };
}

function define(type) {
  if (checker.isArrayLikeType(type)) return { type: "array", items: schemaOf(type.getNumberIndexType()) };
  const members = type.getProperties().map((member) => {
    const declared = member.valueDeclaration?.type?.getText();
    return [member.name, { ...schemaOf(checker.getTypeOfSymbol(member)), declared }];
  });
  const rest = type.getStringIndexType();
  return { type: "object", properties: Object.fromEntries(members), additionalProperties: rest && schemaOf(rest) };
}

// The compiler takes a name that it does not know for `any`, which would match everything.
function requireKnown(node) {
  if (ts.isTypeNode(node) && checker.getTypeFromTypeNode(node).intrinsicName === "error") {
    throw new Error(`${name} has no ${node.getText()}`);
  }
  if (!ts.isImportTypeNode(node)) ts.forEachChild(node, requireKnown);
}

program.getSourceFile(file).statements.slice(-wanted.length).forEach((alias, index) => {
  requireKnown(alias.type);
  named[wanted[index]] = schemaOf(checker.getTypeFromTypeNode(alias.type));
});
for (const [type, index] of pending) named[index] = define(type);
process.stdout.write(JSON.stringify(named));
