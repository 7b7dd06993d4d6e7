// Gives the steps and the arrows of each graph their places.
const [WIDTH, HEIGHT, LETTER] = [168, 44, 6];
const WIDEST_IN_A_COLUMN = 440;
const laidOut = new Map(); // By the markup that came.

export async function layOutGraphs(page) {
  for (const svg of page.querySelectorAll("svg.steps:not([viewBox])")) {
    const markup = svg.outerHTML;
    if (!laidOut.has(markup)) laidOut.set(markup, await placed(svg.cloneNode(true)));
    svg.replaceWith(laidOut.get(markup).cloneNode(true));
  }
}

async function placed(svg) {
  const { graphlib, layout } = await import("./vendor/dagre.js");
  const graph = new graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 16, ranksep: 34, marginx: 4, marginy: 4 });
  const steps = [...svg.querySelectorAll("[data-step]")];
  const arrows = [...svg.querySelectorAll("[data-from]")];
  for (const { dataset } of steps) graph.setNode(dataset.step, { width: WIDTH, height: HEIGHT });
  arrows.forEach(({ dataset, textContent }, index) => {
    const width = textContent.trim().length * LETTER;
    const label = { width, height: width && 14, labelpos: "c" };
    graph.setEdge(dataset.from, dataset.to, label, `${index}`);
  });
  layout(graph);

  for (const step of steps) {
    const { x, y } = graph.node(step.dataset.step);
    step.setAttribute("transform", `translate(${x} ${y})`);
  }
  arrows.forEach((arrow, index) => {
    const { points, x, y } = graph.edge(arrow.dataset.from, arrow.dataset.to, `${index}`);
    // One that goes back was laid out forwards, so that the steps keep their order.
    if (arrow.matches(".back")) points.reverse();
    arrow.querySelector("path").setAttribute("d", `M${points.map((p) => `${p.x} ${p.y}`)}`);
    arrow.querySelector("text")?.setAttribute("transform", `translate(${x} ${y})`);
  });
  const { width, height } = graph.graph();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.style.setProperty("--width", `${width}px`);
  svg.classList.toggle("broad", width > WIDEST_IN_A_COLUMN);
  return svg;
}
