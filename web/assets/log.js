// <errand-log> shows the end of a job's or a script's log and follows it.
"use strict";

customElements.define("errand-log", class extends HTMLElement {
  static maxLines = 3000;
  from = -65536;
  done = false;

  connectedCallback() {
    this.following ??= poll(500, () => this.read(), () => this.isConnected);
  }

  async read() {
    // An ended job logs again only after a requeue, which adds to its timeline.
    const timeline = $$("#timeline li").length + $("h1 .state").textContent;
    if (this.done && timeline === this.timeline) return;
    const page = await api("GET", `${this.dataset.log}?from=${this.from}`);
    const atEnd = this.scrollHeight - this.scrollTop - this.clientHeight < 24;
    if (this.from < 0 && page.from > 0) this.classList.add("cut");
    this.append(...page.lines.slice(-this.constructor.maxLines).map((line) => this.row(line)));
    // Lines are dropped only while the reader follows the end and has selected none.
    if (atEnd && !selecting()) {
      for (let extra = this.childElementCount - this.constructor.maxLines; extra > 0; extra--) {
        this.firstChild.remove();
        this.classList.add("cut");
      }
      this.scrollTop = this.scrollHeight;
    }
    if (page.lines.length > this.constructor.maxLines) this.classList.add("cut");
    Object.assign(this, { from: page.next, done: page.done, timeline });
    this.classList.add("loaded");
  }

  row({ time, level, text, server }) {
    const visible = text.replaceAll("\r\n", "\n").replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) =>
      c < " " ? String.fromCharCode(0x2400 + c.charCodeAt(0)) : "\ufffd");
    const date = new Date(time);
    const clock = Object.assign(element("time", "", wallClock.format(date).slice(11) + date.toISOString().slice(19, 23)), { title: time });
    return element("div", level.replace(/[+-].*/, ""), clock, element("b", "", level), element("span", "", server ? element("small", "", server + " ") : "", visible));
  }
});
