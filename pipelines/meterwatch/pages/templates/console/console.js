// Every page works without this. It adds a few comforts.
function each(selector, event, handle) {
  for (const element of document.querySelectorAll(selector)) {
    element.hidden = false;
    element.addEventListener(event, handle);
  }
}
async function fetched(address, id) {
  const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
  return page.getElementById(id);
}

each("[data-print]", "click", () => print());
each("[data-all]", "change", ({ target }) => {
  for (const box of target.form.querySelectorAll("[name=meter_id]")) box.checked = target.checked;
});
each("[data-back]", "click", (event) => {
  if (!document.referrer) return;
  event.preventDefault();
  history.back(); // which keeps what was typed
});

// A slow section takes the place of its link when it is ready.
for (const link of document.querySelectorAll("[data-load]")) {
  fetched(link.href, link.parentElement.id).then((part) => part && link.parentElement.replaceWith(part));
}

// A message is shown once, and not again on a reload.
const here = new URL(location);
here.searchParams.delete("done");
history.replaceState(null, "", here);

// The page renews itself when its jobs end, unless that would lose something typed.
if (document.querySelector("[data-running]")) {
  const timer = setInterval(async () => {
    const jobs = await fetched(here, "jobs");
    if (jobs?.hasAttribute("data-running")) return;
    clearInterval(timer);
    const typed = [...document.querySelectorAll("input")].some((i) => i.value !== i.defaultValue);
    if (typed) document.getElementById("jobs").replaceWith(jobs ?? "");
    else location.reload();
  }, 3000);
}

// Links that MLflow has kept from when its pages had a port of their own.
if (location.hash.startsWith("#/experiments")) location.replace("/mlflow/" + location.hash);
