import { CircleAlert } from "lucide-react";
import { Component, type ReactNode } from "react";
import { Button } from "../components/controls";
import { Empty, Page } from "../components/layout";

/** Keeps a page's fault from blanking the window. The usual one is a file that an upgrade has replaced. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    const reload = <Button onClick={() => location.reload()}>Reload</Button>;
    return (
      <Page title="Something went wrong">
        <Empty icon={CircleAlert} title="This page could not be shown" action={reload}>
          {this.state.error.message}
        </Empty>
      </Page>
    );
  }
}
