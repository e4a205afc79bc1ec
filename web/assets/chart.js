// <errand-chart> draws ended attempts: live, or over a day or a month. The month's days are those of UTC.
"use strict";

customElements.define("errand-chart", class extends HTMLElement {
  static liveSeconds = 300;
  points = []; // [seconds, succeeded, failed]

  connectedCallback() {
    if (this.area) return;
    this.live = this.dataset.span === "live";
    this.zone = this.dataset.span === "month" ? "UTC" : timeZone;
    this.area = this.appendChild(element("div", "plot"));
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.area);
    document.addEventListener("theme", () => this.plot?.redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.plot?.redraw());
    poll(this.live ? 2000 : 30000, async () => {
      await (this.live ? this.readRates() : this.readHistory());
      await document.fonts.ready;
      this.draw();
    }, () => this.isConnected);
  }

  async read(span) {
    const { samples } = await api("GET", "throughput?span=" + span);
    return samples.map((s) => [Date.parse(s.time) / 1000, s.succeeded, s.failed]);
  }

  async readHistory() {
    this.points = await this.read(this.dataset.span);
  }

  // The graph starts from the stored minutes, and goes on from the servers' own counters.
  async readRates() {
    const now = Date.now() / 1000;
    if (!this.servers || now - this.points.at(-1)?.[0] > 60) {
      this.points = (await this.read("hour")).slice(0, -1).map(([t, ok, failed]) => [t + 30, ok / 60, failed / 60]).filter(([t]) => t < now);
    }
    const { servers } = await api("GET", "servers");
    for (const server of servers) {
      const last = this.servers?.find((s) => s.id === server.id);
      const seconds = last && (Date.parse(server.heartbeat) - Date.parse(last.heartbeat)) / 1000;
      server.rates = seconds > 0 ? [(server.succeeded - last.succeeded) / seconds, (server.failed - last.failed) / seconds] : last?.rates;
    }
    const known = servers.filter((s) => s.rates);
    const sum = (i) => known.reduce((total, s) => total + s.rates[i], 0);
    if (known.length || !servers.length) this.points.push([now, sum(0), sum(1)]);
    this.points = this.points.filter(([t]) => t > now - this.constructor.liveSeconds - 90);
    this.servers = servers;
  }

  size() {
    return { width: this.area.clientWidth, height: this.area.clientHeight };
  }

  when(seconds, exact) {
    const parts = this.dataset.span === "month" ? { day: "numeric", month: "short" }
      : { hour: "2-digit", minute: "2-digit", second: exact && this.live ? "2-digit" : undefined };
    return new Date(seconds * 1000).toLocaleString("en-GB", { ...parts, timeZone: this.zone });
  }

  // The legend has the point under the cursor, or else the latest rates or the totals.
  legend(index) {
    const total = (i) => this.points.reduce((sum, point) => sum + point[i], 0);
    const [time, ...values] = this.points[index] ?? (this.live ? [0, ...(this.points.at(-1) ?? [0, 0, 0]).slice(1)] : [0, total(1), total(2)]);
    $("output", this).replaceChildren(
      time ? this.when(time, true) + (this.dataset.span === "month" ? "" : " " + zoneName(new Date(time * 1000))) : "",
      ...["succeeded", "failed"].map((name, i) => element("span", "dot " + name, `${number(Math.round(values[i] * 10) / 10)} ${name}`)));
  }

  draw() {
    const data = [0, 1, 2].map((i) => this.points.map((point) => point[i]));
    // Bars are stacked: that of the failures covers the foot of the total.
    if (!this.live) data[1] = this.points.map((point) => point[1] + point[2]);
    if (this.plot) this.plot.setData(data);
    else this.plot = new uPlot(this.options(), data, this.area);
    this.legend(this.plot.cursor.idx);
  }

  options() {
    // A canvas cannot read light-dark(), so colours go through an element.
    const colour = (name, alpha = 1) => () => {
      this.area.style.color = `var(--${name})`;
      return getComputedStyle(this.area).color.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
    };
    const axis = { stroke: colour("dim"), font: "11px Inter, sans-serif", ticks: { show: false } };
    const series = (name) => ({
      points: { show: false },
      ...(this.live
        ? { stroke: colour(name), fill: colour(name, 0.1), width: 2, paths: uPlot.paths.spline() }
        : { fill: colour(name, name === "failed" ? 1 : 0.7), width: 0, paths: uPlot.paths.bars({ size: [0.7, 24], radius: 0.15 }) }),
    });
    const short = new Intl.NumberFormat("en", { notation: "compact" });
    const timeRange = (_, min, max) => {
      if (this.live) return [Date.now() / 1000 - this.constructor.liveSeconds, Date.now() / 1000];
      const half = (max - min) / (this.points.length - 1) / 2;
      return [min - half, max + half];
    };
    return {
      ...this.size(),
      padding: [12, 16, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), this.zone),
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: { x: { range: timeRange }, y: { range: (_, __, max) => [0, Math.max(max * 1.1, 4)] } },
      axes: [
        { ...axis, size: 30, space: 72, grid: { show: false }, incrs: [60, 120, 10800, 21600, 43200, 432000, 604800, 1209600], values: (_, ticks) => ticks.map((t) => this.when(t)) },
        { ...axis, size: 50, space: 40, grid: { stroke: colour("line"), width: 1 }, values: (_, ticks) => ticks.map(short.format) },
      ],
      series: [{}, series("succeeded"), series("failed")],
      hooks: { setCursor: [(plot) => this.legend(plot.cursor.idx)] },
    };
  }
});
