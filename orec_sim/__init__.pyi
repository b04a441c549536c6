from .checkpoints.memory import Memory as Memory
from .checkpoints.memory import Recognized as Recognized
from .checkpoints.memory import load_memory as load_memory
from .checkpoints.saved_detector import load_robot as load_robot
from .clouds.geometry.camera import Camera as Camera
from .clouds.reading import read_view as read_view
from .contracts.base_classes import AgentBase as AgentBase
from .contracts.base_classes import ComponentBase as ComponentBase
from .contracts.base_classes import DescriptorBase as DescriptorBase
from .contracts.base_classes import SceneBase as SceneBase
from .contracts.base_classes import TeacherBase as TeacherBase
from .contracts.detection import Detections as Detections
from .contracts.detection import Frame as Frame
from .contracts.messages import Action as Action
from .contracts.messages import Answer as Answer
from .contracts.messages import Block as Block
from .contracts.messages import Grade as Grade
from .contracts.messages import Observation as Observation
from .contracts.navigation import Chassis as Chassis
from .contracts.navigation import Command as Command
from .contracts.navigation import Sighting as Sighting
from .contracts.roles import Syllabus as Syllabus
from .contracts.sharing import Message as Message
from .contracts.sharing import PolicyBase as PolicyBase
from .contracts.sharing import Step as Step
from .contracts.views import Cloud as Cloud
from .contracts.views import Split as Split
from .contracts.views import View as View
from .contracts.views import ViewInfo as ViewInfo
from .contracts.views import ViewKey as ViewKey
from .contracts.views import Viewpoint as Viewpoint
from .errors import ActionError as ActionError
from .errors import BadView as BadView
from .errors import OrecError as OrecError
from .errors import UndefinedPair as UndefinedPair
from .features.extractor import describe as describe
from .protocol.conformance import check_agent as check_agent
from .scenes.capture.arrangement import ArrangementRequest as ArrangementRequest  # type: ignore[import-not-found]
from .scenes.objects.materials import Material as Material  # type: ignore[import-not-found]
from .scenes.rendering.lights import DirectionalLight as DirectionalLight  # type: ignore[import-not-found]
from .scenes.rendering.lights import PointLight as PointLight
from .scenes.robots.carriers import SphericalViewpoint as SphericalViewpoint  # type: ignore[import-not-found]
from .scenes.simulated_frame import SimulatedFrame as SimulatedFrame  # type: ignore[import-not-found]
from .scenes.simulated_robot import SimulatedRobot as SimulatedRobot  # type: ignore[import-not-found]
from .scenes.simulated_scene import SimulatedScene as SimulatedScene  # type: ignore[import-not-found]
from .scenes.simulation.bodies import Furniture as Furniture  # type: ignore[import-not-found]
from .scenes.simulation.bodies import SceneObject as SceneObject
from .scenes.simulator import Simulator as Simulator  # type: ignore[import-not-found]
from .settings.experiment import Experiment as Experiment
from .studies.launch import crossval as crossval
from .studies.launch import run as run
from .studies.learn import learn as learn
from .studies.monitoring.progress import Curve as Curve
from .studies.monitoring.progress import Progress as Progress
from .studies.monitoring.progress import RunProgress as RunProgress
from .studies.replay import replay as replay
from .studies.results import Results as Results
from .studies.results import load_results as load_results
from .studies.stepping.lesson import Prompt as Prompt
from .studies.stepping.lesson import SteppedLesson as SteppedLesson
from .studies.stepping.lesson import open_lesson as open_lesson
from .studies.stored_results import compare as compare
from .studies.team.environment import TeamEnv as TeamEnv
from .utils.scalars import record_scalar as record_scalar
