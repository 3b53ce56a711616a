// The user's own password, and signing out.

import { project } from "../lib/api.js";
import { button, card, field, form, h, show } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";

export default function (main) {
  const { name, role } = project.user;
  const leave = () => location.assign("/signin");
  const password = form(
    (values) => mutate("POST /api/password", { body: values }).then(leave),
    field("Password now", { name: "old", type: "password", required: true, autocomplete: "current-password" }),
    field("New password (10 characters or more)", {
      name: "new",
      type: "password",
      required: true,
      minlength: 10,
      autocomplete: "new-password",
    }),
    h("button.primary", "Change it and sign in again"),
  );
  const about = h(
    "p",
    `You are ${role === "admin" ? "an" : "a"} ${role}, and see ${project.exact ? "exact positions" : `positions rounded to ${project.grid}°`}.`,
  );
  const signOut = h(
    ".row",
    button("Sign out", () => mutate("POST /api/signout").then(leave)),
  );
  show(main, h(".narrow.stack", card(name, about, signOut), name !== "owner" && card("Password", password)));
}
