import { children, member, quote, unquote } from "./text";

/** An object whose text is shorter than this is searched again for each key. */
const SHORT_OBJECT = 1024;

export enum Kind {
  Missing,
  Null,
  Bool,
  Number,
  String,
  Array,
  Object,
}

export class Member {
  constructor(
    readonly key: string,
    readonly value: Json,
  ) {}
}

/** An immutable JSON value, kept as its text, so that numbers stay exact. The `as*` methods throw on another type. */
export class Json {
  private parsed: Member[] | null = null;

  /** `text` must be valid JSON, with no space around it. */
  constructor(readonly text: string) {}

  /** What `get` gives for a key that is not there. */
  static nothing(): Json {
    return new Json("");
  }

  static ofNull(): Json {
    return new Json("null");
  }

  static ofBool(value: bool): Json {
    return new Json(value ? "true" : "false");
  }

  static ofI64(value: i64): Json {
    return new Json(value.toString());
  }

  static ofF64(value: f64): Json {
    if (!isFinite(value)) throw new Error(`${value} is not JSON`);
    return new Json(value.toString());
  }

  static ofString(value: string): Json {
    return new Json(quote(value));
  }

  static array(elements: Json[]): Json {
    const texts = elements.map<string>((element: Json) => (element.exists ? element.text : "null"));
    return new Json(`[${texts.join(",")}]`);
  }

  /** An empty object, to fill through `with`. */
  static object(): Json {
    return new Json("{}");
  }

  get kind(): Kind {
    if (!this.exists) return Kind.Missing;
    const first = this.text.charAt(0);
    if (first === "{") return Kind.Object;
    if (first === '"') return Kind.String;
    if (first === "[") return Kind.Array;
    if (first === "n") return Kind.Null;
    return first === "t" || first === "f" ? Kind.Bool : Kind.Number;
  }

  get exists(): bool {
    return this.text.length > 0;
  }

  get isString(): bool {
    return this.kind === Kind.String;
  }

  /** A number of any size that has neither a fraction nor an exponent. */
  get isInteger(): bool {
    const text = this.text;
    return this.kind === Kind.Number && !text.includes(".") && !text.includes("e") && !text.includes("E");
  }

  get isI64(): bool {
    if (!this.isInteger) return false;
    const bound = this.text.startsWith("-") ? "-9223372036854775808" : "9223372036854775807";
    return this.text.length === bound.length ? this.text <= bound : this.text.length < bound.length;
  }

  asBool(): bool {
    if (this.kind !== Kind.Bool) throw new Error("expected true or false");
    return this.text === "true";
  }

  asI64(): i64 {
    if (!this.isI64) throw new Error("expected a 64-bit integer");
    return i64.parse(this.text, 10);
  }

  asF64(): f64 {
    if (this.kind !== Kind.Number) throw new Error("expected a number");
    return f64.parse(this.text);
  }

  asString(): string {
    if (!this.isString) throw new Error("expected a string");
    return unquote(this.text);
  }

  /** An array's elements; none for any other value. */
  elements(): Json[] {
    if (this.kind !== Kind.Array) return [];
    return children(this.text).map<Json>((text: string) => new Json(text));
  }

  /** An object's members; none for any other value. */
  members(): Member[] {
    const parsed = this.parsed;
    if (parsed) return parsed;
    const members: Member[] = [];
    if (this.kind === Kind.Object) {
      const texts = children(this.text);
      for (let i = 0; i < texts.length; i += 2)
        members.push(new Member(unquote(texts[i]), new Json(texts[i + 1])));
    }
    this.parsed = members;
    return members;
  }

  /** The member with exactly this key, or else a value that does not `exist`. */
  get(key: string): Json {
    // Memory is never freed, so the rows of a large list must not each keep a copy of all their members.
    if (this.text.length < SHORT_OBJECT && this.text.startsWith("{")) return new Json(member(this.text, key));
    const members = this.members();
    for (let i = 0; i < members.length; i++) {
      if (members[i].key === key) return members[i].value;
    }
    return Json.nothing();
  }

  /** A copy of this object with one member set, or removed if `value` is `nothing()`. */
  with(key: string, value: Json): Json {
    if (this.kind !== Kind.Object) throw new Error("expected an object");
    const members = this.members();
    const texts: string[] = [];
    for (let i = 0; i < members.length; i++) {
      if (members[i].key !== key) texts.push(`${quote(members[i].key)}:${members[i].value.text}`);
    }
    if (value.exists) texts.push(`${quote(key)}:${value.text}`);
    return new Json(`{${texts.join(",")}}`);
  }
}
