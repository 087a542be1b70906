import { getErrorMessage } from "./format.js";
import { scheduleRender } from "./renderer.js";

/** The state of a user's action. A second call is ignored while the first is pending. */
export class AsyncAction {
  isPending = false;
  error = "";

  /** @param {() => Promise<unknown>} action */
  async runAction(action) {
    if (this.isPending) return;
    [this.isPending, this.error] = [true, ""];
    scheduleRender();
    try {
      await action();
    } catch (error) {
      this.error = getErrorMessage(error);
    }
    this.isPending = false;
    scheduleRender();
  }
}
