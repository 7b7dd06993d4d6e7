// <code-editor> shows CodeMirror in place of the <textarea> in it, which is still what is sent.
import * as cm from "./vendor/codemirror.js";

const theme = cm.EditorView.theme({
  "&": { border: "1px solid var(--line)", borderRadius: ".4rem", fontSize: ".87rem" },
  "&.cm-focused": { outline: "0" },
  ".cm-scroller": { fontFamily: "ui-monospace, monospace", lineHeight: "1.6" },
  ".cm-content": { caretColor: "var(--ink)" },
  ".cm-gutters": { background: "var(--sunk)", color: "var(--faint)", border: "0" },
  ".tok-propertyName": { color: "var(--link)" },
  ".tok-string": { color: "var(--good)" },
  ".tok-comment": { color: "var(--faint)" },
});

class CodeEditor extends HTMLElement {
  connectedCallback() {
    if (this.shadowRoot) return;
    const parent = this.attachShadow({ mode: "open" });
    const { field } = this;
    this.view = new cm.EditorView({
      parent,
      doc: field.value,
      extensions: [
        theme,
        cm.history(),
        cm.lineNumbers(),
        cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap]),
        cm.EditorView.lineWrapping,
        cm.EditorView.editable.of(!field.readOnly),
        cm.EditorView.contentAttributes.of({ "aria-label": field.ariaLabel }),
        cm.EditorView.updateListener.of((update) => update.docChanged && this.toField()),
        /\.ya?ml$/.test(field.ariaLabel) ? cm.yamlLanguage : [],
        cm.syntaxHighlighting(cm.classHighlighter),
      ],
    });
    addEventListener("answered", () => this.fromField());
  }

  get field() {
    return this.querySelector("textarea");
  }

  toField() {
    this.field.value = this.view.state.doc.toString();
    this.field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  fromField() {
    const { doc } = this.view.state;
    if (this.field.value === doc.toString()) return;
    this.view.dispatch({ changes: { from: 0, to: doc.length, insert: this.field.value } });
  }
}

customElements.define("code-editor", CodeEditor);
