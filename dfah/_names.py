"""The public names of `dfah`, and the only list of them."""

from dfah._export import (
    EveryEvalEverExportResult,
    export_every_eval_ever,
    read_rows,
    validate_every_eval_ever,
)
from dfah._loading.agents import load_agent
from dfah._operating.client import Client
from dfah.gate import Gate, GatePolicy, GateRecord, GateResult, PathRule, ScoreLimit, TaskGatePolicy
from dfah.replay import Replay
from dfah.report import Report
from dfah.suite import Suite
from dfah_protocol import __version__
from dfah_protocol.errors import (
    AgentContractError,
    ArtifactError,
    BudgetExceededError,
    ConfigurationError,
    DFAHError,
    EligibilityError,
    GateViolationError,
    ManifestMismatchError,
    ProviderUnavailableError,
    SuiteVersionMismatchError,
    ToolExecutionError,
)
from dfah_protocol.records.conformance import ConformanceReport
from dfah_protocol.records.episode import (
    AgentResult,
    Decision,
    Episode,
    ParseProvenance,
    ToolCall,
    Trajectory,
    Usage,
)
from dfah_protocol.records.manifest import Manifest, WireRequest
from dfah_protocol.records.report import (
    CaseExplanation,
    CaseReport,
    Eligibility,
    EligibilityReasonCount,
    TARReport,
)
from dfah_protocol.records.suite import Case, ToolSpec
from dfah_protocol.states import (
    ChannelState,
    ConformanceStatus,
    DispatchState,
    EpisodeStatus,
    PathVariationKind,
    ReplayMode,
    ToolExecutionState,
)
from dfah_worker.agents.adapter.functions import CallableAgent, agent
from dfah_worker.agents.interface import Agent, RunContext
from dfah_worker.agents.manifests import build_manifest
from dfah_worker.agents.traced.agent import traced_agent
from dfah_worker.scoring.scorers import Answer
from dfah_worker.state.current import CurrentEpisode, current_episode
from dfah_worker.state.hooks import Hooks
from dfah_worker.tools.recorded_tool import recorded_tool
from dfah_worker.tools.registry import ToolRegistry
from dfah_worker.tools.session import ToolSession

__all__ = [
    "Agent",
    "AgentContractError",
    "AgentResult",
    "Answer",
    "ArtifactError",
    "BudgetExceededError",
    "CallableAgent",
    "Case",
    "CaseExplanation",
    "CaseReport",
    "ChannelState",
    "Client",
    "ConfigurationError",
    "ConformanceReport",
    "ConformanceStatus",
    "CurrentEpisode",
    "DFAHError",
    "Decision",
    "DispatchState",
    "Eligibility",
    "EligibilityError",
    "EligibilityReasonCount",
    "Episode",
    "EpisodeStatus",
    "EveryEvalEverExportResult",
    "Gate",
    "GatePolicy",
    "GateRecord",
    "GateResult",
    "GateViolationError",
    "Hooks",
    "Manifest",
    "ManifestMismatchError",
    "ParseProvenance",
    "PathVariationKind",
    "ProviderUnavailableError",
    "Replay",
    "ReplayMode",
    "Report",
    "RunContext",
    "Suite",
    "SuiteVersionMismatchError",
    "TARReport",
    "PathRule",
    "ScoreLimit",
    "TaskGatePolicy",
    "ToolCall",
    "ToolExecutionError",
    "ToolExecutionState",
    "ToolRegistry",
    "ToolSession",
    "ToolSpec",
    "Trajectory",
    "Usage",
    "WireRequest",
    "__version__",
    "agent",
    "build_manifest",
    "current_episode",
    "recorded_tool",
    "load_agent",
    "read_rows",
    "export_every_eval_ever",
    "validate_every_eval_ever",
    "traced_agent",
]
